"""Sections 3 and 4 of Gutmann & Hyvärinen (2012), through `imstats.fit_many`."""
