from cartcast.shop.folder import ShopFolder


class Insights(ShopFolder):
    pass
