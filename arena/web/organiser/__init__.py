"""The organiser's page of `arena serve --play`. Its link is the organiser's password."""
