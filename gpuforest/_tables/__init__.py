"""Converting the tables that users pass into the arrays that training and prediction take.

    any table --opening--> Table --libraries/--> Numbers or Coded, column by column
                                                    |--learning--> Schema
                                                    '--encoding--> floats

`features` joins these steps, and `targets` reads `y` and the weights. `sketches` learns the same
schema from a partitioned table. `text` parses numbers and times that are held as text, and
`categories` matches a value to its category. `calendar` gives the weekday and the like of a time in
one of the `zones`, and `seasonality` chooses among those. A "cell" is one entry of a table, and a
"stray" is a cell that cannot be read as its column's type, such as "?" among numbers.
"""
