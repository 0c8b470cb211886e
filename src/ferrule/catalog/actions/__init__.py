"""What can be done to the catalog: install, assign, grant, update and remove."""
