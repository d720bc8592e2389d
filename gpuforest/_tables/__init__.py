"""From what users pass to the arrays that training and prediction take."""
