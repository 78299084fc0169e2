"""Connected bots: a team's machine dials the site, and the referee's requests are relayed to it."""
