"""Libraries that were pulled down for a mark: cfMeDIP, MeDIP, MBD, cfChIP and 5hmC."""
