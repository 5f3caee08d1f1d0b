"""Where a fleet contradicts its map. Tasks note sightings, which are gathered into places."""
