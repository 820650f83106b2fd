"""The request pipeline: from a query to a list, the same for every interface."""
