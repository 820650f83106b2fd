mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "1234" }
  }
  mock_resource "google_service_account" {
    defaults = {
      email = "someone@shop.iam.gserviceaccount.com"
      name  = "projects/shop/serviceAccounts/someone@shop.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_memorystore_instance" {
    defaults = {
      endpoints = [{
        connections = [
          { psc_auto_connection = [{ connection_type = "CONNECTION_TYPE_READER", ip_address = "10.10.16.8", port = 6379, forwarding_rule = "", network = "", project_id = "", psc_connection_id = "", service_attachment = "" }] },
          { psc_auto_connection = [{ connection_type = "CONNECTION_TYPE_PRIMARY", ip_address = "10.10.16.9", port = 6379, forwarding_rule = "", network = "", project_id = "", psc_connection_id = "", service_attachment = "" }] },
        ]
      }]
    }
  }
}

variables {
  project      = "shop"
  region       = "europe-west4"
  alert_emails = ["on-call@example.org"]
  image_tag    = "1"
}

run "a_mistyped_table" {
  command = plan
  variables {
    input = { events = "shop.web.events" }
  }
  expect_failures = [var.input]
}

run "defaults" {
  assert {
    condition     = google_bigtable_gc_policy.records.column_family == "records"
    error_message = "Only records may be garbage-collected."
  }
  assert {
    condition     = google_bigtable_app_profile.load.single_cluster_routing[0].allow_transactional_writes
    error_message = "The control record needs compare-and-set."
  }
  assert {
    condition     = length(google_bigtable_instance.this.cluster[0].autoscaling_config) == 0
    error_message = "The resizer refuses a cluster that scales itself."
  }
  assert {
    condition     = alltrue([for grant in google_project_iam_member.this : !can(regex("(?i)admin|editor|owner", grant.role))])
    error_message = "No account needs a broad role."
  }
  assert {
    condition     = !anytrue([for grant in google_storage_bucket_iam_member.this : endswith(grant.member, "-server")])
    error_message = "Servers must not read the home."
  }
  assert {
    condition     = alltrue([for value in google_workflows_workflow.daily.user_env_vars : length(value) < 4096])
    error_message = "A workflow's variable holds 4 KiB."
  }
  assert {
    condition     = length(google_memorystore_instance.live) + length(google_managed_kafka_cluster.live) == 0
    error_message = "The live layer costs money, so is off until asked for."
  }
}

run "redis" {
  variables {
    live = "redis"
  }
  assert {
    condition     = yamldecode(output.helm_values).settings.live.redis == "redis://10.10.16.9:6379"
    error_message = "Pods must write to the primary."
  }
}

run "kafka_and_own_tables" {
  variables {
    live           = "kafka"
    input          = { events = "bq://web.analytics_1.events_*", catalog = "bq://shop.pim.products" }
    bigtable_zones = ["europe-west4-a", "europe-west4-c"]
  }
  assert {
    condition     = keys(google_bigquery_dataset_iam_member.input) == ["shop.pim", "web.analytics_1"]
    error_message = "Training reads the input's datasets, and no others."
  }
  assert {
    condition     = google_managed_kafka_topic.events[0].topic_id == "${yamldecode(output.helm_values).settings.live.name}-events"
    error_message = "The topic must be the one that pods use."
  }
}
