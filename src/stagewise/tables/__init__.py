"""Files and dataframes to arrays: schema, categories, dates."""
