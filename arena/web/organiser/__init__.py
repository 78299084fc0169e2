"""The organiser's page of `arena serve --play`. Its secret link acts as a password."""
