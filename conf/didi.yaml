# DiDi's GAIA trajectories of Chengdu or Xi'an, 2016, in GCJ-02. A file for each day, with no header:
# driver, order, epoch seconds, longitude, latitude.
# Relative paths start at this file. docs/config.md lists every setting.
city: chengdu
timezone: Asia/Shanghai
step_s: 3
roads: {path: ../data/chengdu.osm.pbf}
feed: &feed
  path: ../data/chengdu/gps_{date:%Y%m%d}
  header: [driver, order, time, lon, lat]
  columns: {trip: order, vehicle: driver, time: time, lon: lon, lat: lat}
  time_format: epoch_s
  datum: gcj02
history: *feed
model_store: ../data/trained/
warehouse: ../data/warehouse/
