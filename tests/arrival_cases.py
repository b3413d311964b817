"""A first address and a referrer, and the source, medium and campaign that they mean."""

DIRECT = ("(direct)", "(none)", None)
OWN = "https://www.shop.example.co.uk"
# The query of the first address, the referrer, and the arrival.
CASES = [
    ("", "", DIRECT),
    (
        "?utm_source=News&utm_medium=Email&utm_campaign=Spring+Sale",
        "",
        ("news", "email", "spring sale"),
    ),
    ("?utm_source=flyer", "https://www.google.com/", ("flyer", None, None)),
    ("?utm_campaign=spring", "https://blog.example/a", ("blog.example", "referral", "spring")),
    ("?utm_source=zoe%40mail.example&utm_medium=email", "", ("(email)", "email", None)),
    (
        "?utm_source=www.partner.example&utm_medium=referral",
        "",
        ("partner.example", "referral", None),
    ),
    ("?gclid=abc", "https://www.google.com/", ("google", "cpc", None)),
    ("?utm_source=x&utm_campaign=tea&wbraid=1", "", ("google", "cpc", "tea")),
    ("?msclkid=abc", "", ("bing", "cpc", None)),
    ("?gclid=", "", DIRECT),
    ("#?utm_source=news", "", DIRECT),
    ("", "https://www.google.co.uk/", ("google", "organic", None)),
    ("", "https://de.search.yahoo.com/", ("yahoo", "organic", None)),
    ("", "https://mail.google.com/", ("mail.google.com", "referral", None)),
    ("", "https://other.co.uk/tea", ("other.co.uk", "referral", None)),
    ("", f"{OWN}/tea", DIRECT),
    ("", "https://checkout.example.co.uk/", DIRECT),
    ("", "https://www.paypal.com/checkoutnow", DIRECT),
    ("", "https://checkout.stripe.com/", DIRECT),
]
