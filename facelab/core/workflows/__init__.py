"""A folder for each job that a user does. The window, the commands and the API all call these."""
