"""The live site: public pages, the teams' and organiser's pages, and tables for people to play at.

Its templates are in arena/site/templates.
"""
