"""From columns and formulas to the rows and matrices that a model is fitted on."""
