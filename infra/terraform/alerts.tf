locals {
  # The same rules that the chart gives to a Prometheus of your own.
  alert_rules = yamldecode(file("${path.module}/../helm/files/alerts.yaml")).groups[0].rules
  channels    = [for channel in google_monitoring_notification_channel.email : channel.id]
}

resource "google_monitoring_notification_channel" "email" {
  for_each     = toset(var.alert_emails)
  display_name = each.key
  type         = "email"
  labels       = { email_address = each.key }
  depends_on   = [google_project_service.needed]
}

resource "google_monitoring_alert_policy" "failed_run" {
  display_name          = "${var.name}: the daily run failed"
  combiner              = "OR"
  notification_channels = local.channels
  documentation {
    content = "The lists that were live still are. The execution's error names the job whose log says why."
  }
  conditions {
    display_name = "A failed execution"
    condition_threshold {
      filter = join(" AND ", [
        "resource.type = \"workflows.googleapis.com/Workflow\"",
        "resource.labels.workflow_id = \"${google_workflows_workflow.daily.name}\"",
        "metric.type = \"workflows.googleapis.com/finished_execution_count\"",
        "metric.labels.status = \"FAILED\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"
      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_SUM"
      }
    }
  }
}

resource "google_monitoring_alert_policy" "serving" {
  for_each              = { for rule in local.alert_rules : rule.alert => rule }
  display_name          = "${var.name}: ${each.key}"
  combiner              = "OR"
  notification_channels = local.channels
  documentation {
    content = each.value.annotations.summary
  }
  conditions {
    display_name = each.key
    condition_prometheus_query_language {
      query                     = each.value.expr
      duration                  = each.value["for"]
      disable_metric_validation = true # no server has reported yet
    }
  }
}
