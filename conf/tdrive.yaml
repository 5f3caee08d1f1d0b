# The public T-Drive sample (Yuan, Zheng et al., Microsoft Research): Beijing, 2 to 8 February 2008.
# A file for each taxi, with no header:  1,2008-02-02 15:36:08,116.51172,39.92123
# Relative paths start at this file. docs/config.md lists every setting.
city: beijing
timezone: Asia/Shanghai
step_s: 30
roads: {path: ../data/beijing.osm.pbf}
feed:
  path: ../data/taxi_log_2008_by_id/
  header: [taxi, time, lon, lat]
  columns: {vehicle: taxi, time: time, lon: lon, lat: lat}
warehouse: ../data/warehouse/
