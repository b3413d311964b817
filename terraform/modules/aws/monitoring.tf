resource "aws_cloudwatch_log_group" "this" {
  region            = var.region
  name              = "/aws/lambda/${local.name}"
  retention_in_days = var.log_days
  tags              = local.tags
}

# Lambda counts crashes and timeouts. What the function survives, such as a failed store, it logs.
resource "aws_cloudwatch_log_metric_filter" "errors" {
  region         = var.region
  name           = "errors"
  log_group_name = aws_cloudwatch_log_group.this.name
  pattern        = "{ $.severity = \"ERROR\" }"

  metric_transformation {
    namespace = "cartcast"
    name      = "${var.name}-errors"
    value     = "1"
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = {
    crashes = { namespace = "AWS/Lambda", metric = "Errors", dimensions = { FunctionName = local.name } }
    errors  = { namespace = "cartcast", metric = "${var.name}-errors", dimensions = null }
  }

  region              = var.region
  alarm_name          = "${local.name}-${each.key}"
  alarm_description   = "See the log group ${aws_cloudwatch_log_group.this.name}."
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = "Sum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = aws_sns_topic.alarms[*].arn
  tags                = local.tags
}

resource "aws_sns_topic" "alarms" {
  count = var.alarm_email == null ? 0 : 1

  region = var.region
  name   = local.name
  tags   = local.tags
}

resource "aws_sns_topic_subscription" "email" {
  count = length(aws_sns_topic.alarms)

  region    = var.region
  topic_arn = aws_sns_topic.alarms[0].arn
  protocol  = "email"
  endpoint  = var.alarm_email
}
