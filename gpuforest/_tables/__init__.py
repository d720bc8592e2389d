"""From what users pass to the arrays that training and prediction take.

    any table --opening--> Table --libraries/--> Numbers or Coded, column by column
                                                    |--learning--> Schema
                                                    '--encoding--> floats

`features` joins these steps, and `targets` reads `y` and the weights. `sketches` learns the same
schema from a table that lies in parts. `text` reads numbers and times that are held as text, and
`categories` matches a value to its category.
"""
