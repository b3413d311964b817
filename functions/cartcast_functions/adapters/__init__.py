"""Each way of running the app: on Lambda, on Cloud Functions and on this machine."""
