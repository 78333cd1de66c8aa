"""A field trial: its photos joined to the sheet of plots, and incidence and severity for each plot and date."""
