"""`ballet suggest` on tables with a history, against the usual recipe and Featuretools."""
