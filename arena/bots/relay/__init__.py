"""Connects bots that the referee cannot reach directly, such as those on a team's laptop.

The team's client (`arena connect`) opens a WebSocket to the site that `arena serve` runs. That
WebSocket is called the team's link. The site hands that socket to the relay process, which carries
the referee's requests over it.
"""
