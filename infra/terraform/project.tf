locals {
  services = concat(
    [
      "artifactregistry", "bigquery", "bigquerystorage", "bigtable", "bigtableadmin",
      "cloudscheduler", "compute", "container", "dataflow", "dataproc", "iam", "monitoring",
      "storage", "workflowexecutions", "workflows",
    ],
    local.has_redis ? ["memorystore", "networkconnectivity", "serviceconsumermanagement"] : [],
    local.has_kafka ? ["managedkafka"] : [],
  )
  repository = "${var.region}-docker.pkg.dev/${var.project}/${var.name}"
  images = {
    for name in ["training", "avalanche", "serving", "streaming"] :
    name => "${local.repository}/${name}:${var.image_tag}"
  }
}

data "google_project" "this" {}

resource "google_project_service" "needed" {
  for_each           = toset(local.services)
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_artifact_registry_repository" "images" {
  repository_id = var.name
  location      = var.region
  format        = "DOCKER"
  depends_on    = [google_project_service.needed]
}

# No machine has a public address or a way out. Images hold all that they need.
resource "google_compute_network" "this" {
  name                    = var.name
  auto_create_subnetworks = false
  depends_on              = [google_project_service.needed]
}

resource "google_compute_subnetwork" "jobs" {
  name                     = "${var.name}-jobs"
  network                  = google_compute_network.this.id
  ip_cidr_range            = "10.10.0.0/20"
  private_ip_google_access = true
}

resource "google_compute_subnetwork" "serving" {
  name                     = "${var.name}-serving"
  network                  = google_compute_network.this.id
  ip_cidr_range            = "10.10.16.0/20"
  private_ip_google_access = true
}

resource "google_compute_firewall" "between_jobs" {
  name               = "${var.name}-between-jobs"
  network            = google_compute_network.this.id
  source_ranges      = [google_compute_subnetwork.jobs.ip_cidr_range]
  destination_ranges = [google_compute_subnetwork.jobs.ip_cidr_range]
  allow {
    protocol = "all"
  }
}
