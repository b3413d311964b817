output "function_url" {
  description = "The function's address: `url` under [deployment] in shop.toml."
  value       = google_cloudfunctions2_function.this.service_config[0].uri
}

output "function_name" {
  description = "The Cloud Run function."
  value       = google_cloudfunctions2_function.this.name
}

output "history_database" {
  description = "The Firestore database, or null."
  value       = one(google_firestore_database.history[*].name)
}
