# A fleet whose loggers report all day, with no trip ids, into a folder for each date.
# Relative paths start at this file. docs/config.md lists every setting.
city: lisbon
timezone: Europe/Lisbon
step_s: 15
roads: {place: "Lisbon, Portugal"}
feed:
  path: ../data/raw/{date}/
  columns: {vehicle: taxi_id, time: time, lon: lon, lat: lat, occupied: meter_on}
service_area: {path: ../data/service-area.geojson}
zones: {path: ../data/parishes.gpkg, name: parish}
warehouse: ../data/warehouse/
