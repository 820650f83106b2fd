"""The words of service lines, as regular expressions for lower-case text without accents."""

# These name a service even beside a vendor's name.
CERTAIN = (
    "(?:shipping|shipment|delivery|package|parcel|order|purchase|checkout|transit|postal|returns?) "
    "(?:protection|protect|insurance|assurance|guarantee|coverage)|"
    "(?:protect|insure) (?:my|your) (?:order|package|parcel|shipment)|"
    "worry free (?:purchase|delivery|shipping)|"
    "(?:shipping|delivery|postage|handling|freight|packing|packaging|package|payment|service|"
    "transaction|booking|processing|restocking|convenience|admin|cod|customs|import|duty|setup|"
    "rush|order|bank|wrap|wrapping) (?:fees?|charges?|costs?)|"
    "(?:bag|box|card|deposit|recycling|environmental|eco|disposal|return|engraving|"
    "personali[sz]ation|customi[sz]ation|insurance|protection|cancellation|late) fees?|"
    "surcharge|gift ?wrap(?:ping)? service|"
    "(?:carbon|co2) (?:offset(?:ting|s)?|removal|compensation|compensatie|kompensation|ausgleich)|"
    "(?:carbon|climate|co2) neutral (?:order|shipping|delivery|checkout)|"
    "(?:bottle|can|container|keg|crate|security|refundable|damage) deposit|"
    "(?:round ?up|charity|checkout) donation|round ?up (?:for|and donate)|"
    "(?:versand|porto|liefer|verpackungs)(?:kosten|gebuhr(?:en)?|pauschale)|"
    "(?:versand|paket|transport|liefer) ?(?:schutz|versicherung)|versicherter versand|"
    "(?:bearbeitungs|nachnahme|service|zahlungs)gebuhr(?:en)?|"
    "(?:mindermengen|insel|sperrgut|express)zuschlag|(?:flaschen|einweg|mehrweg|dosen)pfand|"
    "klimaneutraler versand|klimabeitrag|"
    "(?:verzend|bezorg|administratie|transactie|betaal|service|rembours|inpak)kosten|"
    "(?:verzend|pakket|transport) ?(?:verzekering|bescherming)|statiegeld|"
    "frais (?:de|d) (?:port|livraison|expedition|envoi|service|dossier|gestion|emballage)|"
    "(?:assurance|protection|garantie) (?:(?:de|du|des|d) )?(?:la |l )?"
    "(?:livraison|colis|expedition|commande)|compensation carbone|eco ?participation|"
    "(?:gastos|costes?|costos?|seguro|proteccion|protecao|taxa|custos?|portes) (?:de|del|do) "
    "(?:envios?|paquetes?|pedido|entrega|gestion|frete)|compensacion de (?:carbono|co2)|"
    "(?:spese|costi|costo) di (?:spedizione|consegna|gestione|contrassegno)|"
    "(?:assicurazione|protezione) (?:(?:della|del|di|sulla) )?(?:spedizione|pacco)|"
    "frakt(?:avgift|kostnad|forsakring)|leveransskydd|(?:koszty?|ubezpieczenie) "
    "(?:wysyłki|dostawy|przesyłki)|配送料|送料|运费"
)
# These do so when every other word is a qualifier.
LIKELY = (
    "shipping|postage|handling|fees?|charges?|commission|discount|adjustment|rounding|vat|tax|"
    "taxes|duties|gratuity|p ?& ?p|s ?& ?h|(?:express)?versand|verzending|livraison|envio|"
    "spedizione|frakt|donations?|spende|donatie|donacion|donazione|doacao|faire un don|"
    "trinkgeld|fooi|pourboire|propina|gorjeta|pfand|toeslag|zuschlag|recargo|gift ?wrapping|"
    "inpakservice|geschenkservice"
)
# So do these, but films, books and goods have such names too.
DOUBTFUL = (
    "delivery|carriage|freight|tip|tips for|tipping|deposit|insurance|donate|round ?up|gift ?wrap|"
    "lieferung|bezorging|kaution|anzahlung|aanbetaling|acompte|consigne|cauzione|mancia|"
    "geschenkverpackung|cadeauverpakking|emballage cadeau|confezione regalo|envoltorio de regalo"
)
QUALIFIER = (
    "next|same|days?|express|expedited|standard|economy|priority|overnight|first|second|1st|2nd|"
    "class|free|flat|rate|extra|additional|local|domestic|international|worldwide|and|&|or|"
    "packing|packaging|bank|card|credit|cod|cash|on|sales|manual|price|amazon|ebay|etsy|paypal|"
    "klarna|dhl|ups|fedex|usps|dpd|gls|postnl|colissimo|royal mail|tracked|signed|insured|"
    "saturday|upgrade|uk|eu|us|zone|add|leave|a|an|for|the|our|your|my|team|staff|driver|"
    "courier|order|optional|custom|amount|one time|monthly|returns?|exchanges?|unlimited|"
    "store|premium|basic|plus|default|title|tier|level|option|variant|up to|yes"
)
CURRENCY = "usd|eur|euros?|gbp|cad|aud|nzd|chf|sek|nok|dkk|pln|czk|jpy|kr|kc|zł|r|ct|cents?|p"
# What follows one of these names a vendor.
BY = "(?:powered |provided )?by|via|from|von|durch|door|par|por"
# What follows one of these names a cause or a destination.
OPENING = (
    "(?:donation|donate|spende|donatie|donacion|donazione|don) "
    "(?:to|for|an|fur|aan|voor|pour|para)|"
    "(?:shipping|postage|versand|verzending|livraison|donation|spende|donatie) -"
)
# A title with one of these is of goods, or says what their price includes.
GOODS = (
    "box(?:es)?|bags?|labels?|stickers?|tapes?|foam|bubble|paper|envelopes?|mailers?|pouch(?:es)?|"
    "sleeves?|cases?|pads?|padding|peanuts|cardboard|corners?|rolls?|sheets?|kits?|sets?|"
    "pcs|packs?|scales?|stamps?|meters?|signs?|locks?|lockbox|camera|mats?|mugs?|shirts?|"
    "tees?|hoodies?|posters?|prints?|jars?|calculator|guide|handbook|vintage|power|usb|cables?|"
    "karton|folie|tasche|aufkleber|doos|boite|caja|"
    "free|no|without|with|incl|included|includes|including|inkl|inklusive|ohne|keine|zzgl|mit|"
    "gratis|geen|zonder|inclusief|sans|avec|offerts?|inclus|sin|con|senza|incluidos?|incluse|"
    r"\S*(?:無料|込)\S*"
)
MEDIA = (
    "films?|movies?|dvds?|blu ?ray|vhs|cds?|lp|vinyl|albums?|music|records|soundtrack|e?books?|"
    "novels?|paperback|hardcover|fiction|comedy|drama|thriller|starring|games?|"
    "filme|buch|bucher|musik|spiele?|boek|boeken|muziek|livres?|musique|jeux?|libros?|libri|"
    "peliculas?|musica|juegos?|roman"
)
SERVICE_CATEGORY = (
    "services?|fees?|charges|insurance|(?:shipping|package|order) protection|shipping|delivery|"
    "postage|donations?|charity|tip|deposits?|versand|gebuhren|versicherung|"
    "dienstleistungen|diensten|assurance|frais|servicios?|servizi"
)
NO_CATEGORY = (
    "uncategori[sz]ed|misc|miscellaneous|others?|general|default|all|hidden|add ?ons?|extras?|"
    "sonstiges|overig|divers"
)
# How a description speaks of a service.
SERVICE_TALK = (
    "(?:your|the|this|each|every) (?:order|purchase|parcel|shipment)s?|checkout|"
    "(?:business|working) days?|refund[a-z]*|emissions|"
    "(?:loss|lost|theft|stolen|damaged?) (?:and |or )?(?:loss|lost|theft|stolen|damaged?)|"
    "bestellung|werktagen?|bestelling|werkdag(?:en)?|commande|pedido|ordine"
)
