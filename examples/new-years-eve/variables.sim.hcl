variable "base_url" {
  description = "Where the marketplace in ../rideshare/service listens."
  type        = string
  default     = "http://127.0.0.1:8080"
}

variable "file" {
  description = "A CSV file of demand over time. The default one is made up."
  type        = string
  default     = "made-up-demand.csv"
}

variable "time_column" {
  description = "The column that holds the time of each row."
  type        = string
  default     = "time"
}

variable "value_column" {
  description = "The column that holds the demand, in any unit."
  type        = string
  default     = "riders"
}

variable "from" {
  description = "The first time to play."
  type        = string
  default     = "2030-12-31 22:00"
}

variable "until" {
  description = "The last time to play."
  type        = string
  default     = "2031-01-01 04:00"
}

variable "compress_to" {
  description = "How long the playing takes."
  type        = string
  default     = "1m"
}

variable "peak" {
  description = "New riders a second at the busiest moment."
  type        = number
  default     = 300
}
