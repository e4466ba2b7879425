"""What shops and analytics tools call their columns: simplified names, the likeliest first."""

ITEM = (
    "itemid productid articleid sku stockcode variantsku lineitemsku productsku itemsku asin parentasin productcode "
    "itemcode itemno itemnumber articlenumber productnumber variantid handle producthandle prodid artikelnummer "
    "artikelnr item product article pid ean gtin barcode"
)
CATALOGUE_ITEM = ITEM + " id code"
VARIANT = "sku variantsku variantid skuid barcode variantbarcode ean ean13 gtin upc"
ALIAS = VARIANT + " handle producthandle slug"
GROUP = (
    "parentid parentsku parent parentproductid parentasin itemgroupid productgroupid variantgroupid "
    "masterid mastersku styleid"
)
GROUP_OF_VARIANTS = "productid handle producthandle"  # where the item is a variant
USER = (
    "userid customerid visitorid userpseudoid clientid fullvisitorid anonymousid distinctid cookieid deviceid "
    "shopperid memberid buyerid accountid reviewerid custid customerno customernumber kundennummer kundennr kundenid "
    "kunde user customer visitor client uid customeremail email"
)
SESSION = (
    "sessionid usersession gasessionid session visitid visit sid basketid cartid orderid ordernumber orderno "
    "invoiceno invoiceid invoicenumber invoice transactionid receiptid receiptno bestellnummer bestellnr "
    "auftragsnummer auftragsnr rechnungsnummer rechnungsnr belegnummer belegnr order basket"
)
TIME = (
    "timestamp eventtimestamp eventtime datetime time ts createdat occurredat orderdate invoicedate purchasedate "
    "transactiondate eventdate date tdat unixreviewtime zeitpunkt bestelldatum rechnungsdatum datum day"
)
EVENT_TYPE = (
    "eventtype eventname event action actiontype interactiontype interaction behaviortype behavior activity type"
)
QUANTITY = "quantity qty lineitemquantity units menge"
PRICE = (
    "price unitprice itemprice productprice saleprice lineitemprice sellingprice regularprice listprice retailprice "
    "preis einzelpreis verkaufspreis vkpreis"
)
SALE_PRICE = "saleprice specialprice discountprice discountedprice offerprice promoprice angebotspreis"
TITLE = (
    "title producttitle productname prodname itemname lineitemname productdisplayname artikelbezeichnung artikelname "
    "bezeichnung titel"
)
BRAND = "brand itembrand brandname vendor manufacturer marke"
COLOUR = "colour color colourname colorname colourgroupname basecolour farbe"
OTHER_ATTRIBUTES = "size größe", "material", "gender"
DESCRIPTION = (
    "description productdescription itemdescription detaildesc shortdescription desc body bodyhtml beschreibung"
)
CATEGORY = (
    "category categoryname productcategory itemcategory producttypename producttype productcategoryname categorycode "
    "categories articletype subcategory department kategorie warengruppe categoryid"
)
IMAGE = (
    "image imageurl imagelink imagesrc images imageurls baseimage img imgurl photo photourl picture thumbnail "
    "imagepath bild"
)
STOCK = (
    "instock isinstock stockstatus availability available isavailable stock stockquantity stockqty stocklevel "
    "quantityinstock qtyinstock unitsinstock inventory inventoryquantity quantityavailable availablequantity onhand "
    "quantityonhand qtyonhand lagerbestand bestand verfügbarkeit"
)
# Columns that say whether a product is offered, and those that say the opposite.
STATUS = "status productstatus visibility published ispublished active isactive enabled isenabled visible isvisible"
HIDDEN = "hidden ishidden archived isarchived disabled isdisabled draft isdraft deleted isdeleted discontinued"

# Event types that take an interest back.
UNDOING_EVENTS = ("remove", "return", "refund", "cancel", "delete")
