variable "project" {
  description = "The id of an existing project, best one for abo alone."
  type        = string
}

variable "region" {
  description = "Where everything runs."
  type        = string
}

variable "alert_emails" {
  description = "Who hears of a failed run, stale lists or failing lookups."
  type        = list(string)
  validation {
    condition     = length(var.alert_emails) > 0
    error_message = "Name at least one address, or nobody would notice a failure."
  }
}

variable "image_tag" {
  description = "The tag of the four images in the repository that this makes."
  type        = string
}

variable "name" {
  description = "Begins the names of resources. It is also the Helm release and its namespace."
  type        = string
  default     = "abo"
  validation {
    condition     = can(regex("^[a-z][a-z0-9]{2,11}$", var.name))
    error_message = "Use 3 to 12 small letters and digits, starting with a letter."
  }
}

variable "input" {
  description = "Existing tables, as bq://project.dataset.table. Without them, empty ones are made."
  type        = object({ events = string, catalog = optional(string), offers = optional(string) })
  default     = null
  validation {
    condition = var.input == null ? true : alltrue([
      for table in compact(values(var.input)) : can(regex("^bq://[^.]+\\.[^.]+\\.[^.]+$", table))
    ])
    error_message = "Write each table as bq://project.dataset.table."
  }
}

variable "retailers" {
  description = "Whose runs are loaded. Name them if the events have a retailer column."
  type        = list(string)
  default     = ["default"]
}

variable "settings_file" {
  description = "An abo.toml for training and loading."
  type        = string
  default     = null
}

variable "schedule" {
  description = "When the daily run starts, as cron in UTC."
  type        = string
  default     = "0 3 * * *"
}

variable "max_data_age" {
  description = "A run whose newest event is older is not loaded."
  type        = string
  default     = "36h"
}

variable "bigtable_zones" {
  description = "A cluster in each, and loads go to the first. By default one, in the region's zone b."
  type        = list(string)
  default     = []
}

variable "max_bigtable_nodes" {
  description = "For each cluster."
  type        = number
  default     = 30
}

variable "max_executors" {
  description = "Spark scales from two up to this many, of four cores each."
  type        = number
  default     = 50
}

variable "max_load_workers" {
  description = "Dataflow scales up to this many."
  type        = number
  default     = 10
}

variable "live" {
  description = "The live layer: off, redis, or kafka, which queues in Kafka and keeps state in Redis."
  type        = string
  default     = "off"
  validation {
    condition     = contains(["off", "redis", "kafka"], var.live)
    error_message = "Choose off, redis or kafka."
  }
}

variable "protect_data" {
  description = "Whether Terraform refuses to destroy tables, buckets with files, Redis and the cluster."
  type        = bool
  default     = true
}
