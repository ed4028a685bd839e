"""Signal tracks and peak files: genome profiles, metaprofiles and locus views."""
