"""Selection and reduction of the rows that precede a time, for the side table steps and the lag steps."""
