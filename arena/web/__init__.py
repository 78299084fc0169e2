"""The live site: public pages, the teams' and organiser's pages, and games against bots.

Its templates are in arena/site/templates.
"""
