"""History that was never sequenced, as a database dumps it: what `turnfold import` reads."""
