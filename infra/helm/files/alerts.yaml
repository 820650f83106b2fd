# Durations are in seconds, because Cloud Monitoring takes no other unit.
groups:
  - name: abo
    rules:
      - alert: AboListsAreStale
        expr: max by (retailer) (abo_data_age_seconds) > 48 * 3600
        for: 600s
        labels: { severity: warning }
        annotations:
          summary: The live lists know no event of the last two days. Builds fail, are held back, or get old input.
      - alert: AboIsDown
        expr: absent(abo_store_up)
        for: 300s
        labels: { severity: critical }
        annotations:
          summary: No server reports.
      - alert: AboStoreIsDown
        expr: min(abo_store_up) == 0
        for: 180s
        labels: { severity: critical }
        annotations:
          summary: A server cannot read the store, and answers with popular products.
      - alert: AboRequestsFail
        expr: >-
          sum(rate(abo_requests_total{route=~"/v1/.*", status=~"5..|429"}[5m]))
          / sum(rate(abo_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 300s
        labels: { severity: critical }
        annotations:
          summary: Over 1% of requests fail, or meet a full queue of events. See the servers' log and the stream workers.
      - alert: AboLookupsFallBack
        expr: >-
          sum(rate(abo_lookups_total{outcome="fallback"}[15m]))
          / sum(rate(abo_lookups_total[15m])) > 0.2
        for: 900s
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of lookups get popular products. The store is slow, or the shop asks for ids that the catalog lacks.
      - alert: AboLookupsAreSlow
        expr: >-
          sum(rate(abo_request_duration_seconds_bucket{route="/v1/recommendations", le="0.05"}[5m]))
          / sum(rate(abo_request_duration_seconds_count{route="/v1/recommendations"}[5m])) < 0.99
        for: 900s
        labels: { severity: warning }
        annotations:
          summary: Over 1% of lookups take more than 50 ms. Add servers or Bigtable nodes.
