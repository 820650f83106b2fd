# Autopilot always uses workload identity, so a pod gets only what iam.tf grants to its own account.
resource "google_container_cluster" "this" {
  name                = var.name
  location            = var.region
  enable_autopilot    = true
  network             = google_compute_network.this.id
  subnetwork          = google_compute_subnetwork.serving.id
  deletion_protection = var.protect_data
  depends_on          = [google_project_iam_member.this]

  cluster_autoscaling {
    auto_provisioning_defaults {
      service_account = google_service_account.this["nodes"].email
      oauth_scopes    = ["https://www.googleapis.com/auth/cloud-platform"]
    }
  }

  private_cluster_config {
    enable_private_nodes = true
  }

  # The control plane is reached by its DNS name, where IAM decides, and by no address.
  control_plane_endpoints_config {
    dns_endpoint_config {
      allow_external_traffic = true
    }
    ip_endpoints_config {
      enabled = false
    }
  }
}
