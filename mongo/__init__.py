"""The only code that knows PyMongo or the names of stored fields."""
