"""`lenscast watch`: an inspection station, with its sources, triggers, records and links to a PLC and a broker."""
