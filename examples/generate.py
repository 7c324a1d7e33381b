"""Draws the example files from known models. Run it as `python examples/generate.py`."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

HERE = Path(__file__).parent

BRANCHES = (
    "aberdeen bath belfast brighton bristol cambridge cardiff chester derby dundee durham exeter "
    "glasgow hull inverness leeds leicester lincoln liverpool luton norwich oxford perth plymouth "
    "preston reading salisbury swansea truro york"
)
FEES = {"basic": 35, "plus": 46, "family": 55}
PAYMENTS = {"card": 0.0, "direct debit": -0.5, "invoice": 0.6}

CAMERAS = {"shelf": (235, 235, 225), "scales": (170, 175, 180), "till": (120, 120, 125)}
#: Each fruit's colour, and half its width and height.
FRUITS = {
    "lemon": ((240, 220, 50), (20, 14)),
    "plum": ((80, 40, 120), (14, 17)),
    "tomato": ((220, 45, 35), (18, 17)),
}

TOPICS = ["billing", "delivery", "repair"]
#: For each language: everyday words, and then the words of each topic.
WORDS = {
    "english": (
        "hello please thanks order today yesterday week again still help need problem number "
        "account answer soon customer email phone question sorry waiting urgent shop regards",
        "invoice charged refund payment card bank amount fee price receipt tax discount overdue "
        "transfer balance statement coupon debit credit subscription",
        "parcel courier delayed tracking address shipped arrived driver doorstep depot postcode "
        "neighbour dispatch lost van collection locker route customs letterbox",
        "broken screen battery warranty faulty cracked noise replace motor leak cable button "
        "technician spare overheats switch rust hinge charger fuse",
    ),
    "french": (
        "bonjour merci commande hier semaine encore toujours aide besoin problème numéro compte "
        "réponse bientôt client courriel téléphone demande désolé attente pressé magasin matin",
        "facture débité remboursement paiement carte banque montant frais prix reçu taxe remise "
        "impayé virement solde relevé chèque prélèvement avoir abonnement",
        "colis transporteur retard suivi adresse expédié arrivé livreur porte dépôt voisin envoi "
        "perdu camion retrait casier trajet douane facteur livraison",
        "cassé écran batterie garantie défectueux fissuré bruit remplacer moteur fuite câble "
        "bouton technicien pièce surchauffe interrupteur rouille charnière chargeur panne",
    ),
    "german": (
        "hallo bitte danke bestellung heute gestern woche wieder noch hilfe brauche nummer konto "
        "antwort bald kunde nachricht anruf frage leider warte dringend laden grüße morgen",
        "rechnung abgebucht erstattung zahlung karte betrag gebühr preis quittung steuer rabatt "
        "mahnung überweisung saldo auszug gutschein lastschrift gutschrift abo rate",
        "paket kurier verspätet sendung anschrift versandt angekommen fahrer haustür lager nachbar "
        "versand verloren lieferwagen abholung packstation zoll briefkasten zustellung bote",
        "kaputt bildschirm akku gewährleistung defekt riss geräusch austausch undicht kabel taste "
        "techniker ersatzteil überhitzt schalter rost scharnier ladegerät sicherung werkstatt",
    ),
    "spanish": (
        "hola gracias pedido hoy ayer semana todavía ayuda necesito número cuenta respuesta pronto "
        "cliente correo llamada pregunta perdón espera urgente tienda saludos mañana",
        "factura cobrado reembolso pago tarjeta banco importe comisión precio recibo impuesto "
        "descuento vencido transferencia deuda extracto cupón cargo abono cuota",
        "paquete mensajero retraso seguimiento dirección enviado llegado repartidor puerta almacén "
        "vecino envío perdido furgoneta recogida taquilla ruta aduana buzón entrega",
        "roto pantalla batería garantía defectuoso grieta ruido cambiar fuga enchufe botón técnico "
        "repuesto calienta interruptor óxido bisagra cargador fusible avería",
    ),
}


def customers(rng: np.random.Generator, branch: str, n: int) -> pd.DataFrame:
    """Whether a gym's members left. Branches differ in how much price and distance matter."""
    plan = rng.choice(list(FEES), n, p=[0.5, 0.3, 0.2])
    rows = pd.DataFrame(
        {
            "months": rng.integers(1, 61, n),
            "monthly_fee": (pd.Series(plan).map(FEES) * rng.lognormal(0, 0.2, n)).round(2),
            "visits": rng.poisson(6, n),
            "tickets": rng.poisson(1.3, n),
            "distance_km": rng.gamma(2.5, 1.9, n).round(1),
            "plan": plan,
            "payment": rng.choice(list(PAYMENTS), n),
        }
    )
    price, distance, level = rng.normal([0.6, 0.5, -0.3], [1.3, 1.1, 0.5])
    log_odds = (
        level
        + price * (rows.monthly_fee - 43) / 11
        + distance * (rows.distance_km - 4.7) / 3
        - (rows.months - 30) / 20
        - (rows.visits - 6) / 3
        + (rows.tickets - 1.3) / 2
        + rows.payment.map(PAYMENTS)
    )
    left = np.where(log_odds + rng.logistic(size=n) > 0, "yes", "no")
    return pd.concat([pd.DataFrame({"task": branch, "y": left}), rows], axis=1)


def tickets(rng: np.random.Generator, language: str, labelled: int, n: int) -> pd.DataFrame:
    """Support tickets as bags of 14 words, of which about a third belong to the topic."""
    everyday, *topical = (words.split() for words in WORDS[language])
    anything = [*everyday, *everyday, *(word for words in topical for word in words)]
    rows = []
    for row in range(n):
        topic = row % len(TOPICS)
        pools = [topical[topic] if rng.random() < 0.3 else anything for _ in range(14)]
        text = " ".join(rng.choice(pool) for pool in pools)
        rows.append({"label": TOPICS[topic] if row < labelled else "", "text": text})
    return pd.DataFrame(rows)


def loaves(rng: np.random.Generator, shop: str, opened: str) -> pd.DataFrame:
    """A bakery's monthly sales: slow growth, a peak in December, and a rise in 2024."""
    months = pd.date_range(opened, "2024-12", freq="MS")
    season = 1 + 0.12 * np.cos(2 * np.pi * months.month / 12) + 0.25 * (months.month == 12)
    level = rng.lognormal(8, 0.7) * np.exp(rng.normal(0.003, 0.015, len(months)).cumsum())
    expected = level * season * np.where(months.year == 2024, 1.15, 1)
    sold = np.rint(expected * rng.lognormal(0, 0.03, len(months))).astype(int)
    return pd.DataFrame({"shop": shop, "month": months, "loaves": sold})


def patients(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Four outcomes, a fifth of them blank. A hidden metabolism moves three of them."""
    age, male, metabolism = rng.integers(20, 80, n), rng.random(n) < 0.5, rng.normal(size=n)
    height = 1.63 + 0.14 * male + 0.06 * rng.normal(size=n)
    build = rng.normal(size=n)
    risk = (age - 50) / 20 + 0.7 * build + metabolism
    outcomes = {
        "height": height.round(2),
        "cholesterol": (195 + 0.4 * (age - 50) + 12 * risk + 15 * rng.normal(size=n)).round(),
        "glucose": (5.6 + 0.5 * risk + 0.3 * rng.normal(size=n)).round(1),
        "diabetes": np.where(risk + 0.5 * rng.normal(size=n) > 1.3, "yes", "no"),
    }
    weight = (height**2 * (26 + 3.5 * build)).round(1)
    rows = pd.DataFrame({"age": age, "sex": np.where(male, "m", "f"), "weight": weight})
    return rows.join(pd.DataFrame(outcomes).mask(rng.random((n, 4)) < 0.2))


def shelves(rng: np.random.Generator) -> pd.DataFrame:
    """A week's units of eight products in ten stores. Each store and product has its own level."""
    stores, products = (
        BRANCHES.split()[:10],
        ["tea", "coffee", "cocoa", "juice", "soda", "water", "milk", "cider"],
    )
    store, product = np.divmod(np.arange(80).repeat(5), 8)
    price = rng.uniform(2, 5, len(store)).round(2)
    slope = rng.normal(-6, 2, 8)[product]
    level = 70 + rng.normal(0, 10, 10)[store] + rng.normal(0, 10, 8)[product]
    units = level + slope * (price - 3.5) + rng.normal(0, 3, len(store))
    names = {"store": np.array(stores)[store], "product": np.array(products)[product]}
    return pd.DataFrame(names | {"price": price, "units": units.round(1)})


def fruit(rng: np.random.Generator, camera: str, kind: str) -> bytes:
    """A drawing of one fruit, on the background that its camera sees."""
    picture = Image.new("RGB", (48, 48), CAMERAS[camera])
    colour, half_axes = FRUITS[kind]
    centre, half_axes = rng.uniform(21, 27, 2), np.multiply(half_axes, rng.uniform(0.85, 1.1))
    shade = tuple(np.clip(colour + rng.normal(0, 10, 3), 0, 255).astype(int))
    ImageDraw.Draw(picture).ellipse([*(centre - half_axes), *(centre + half_axes)], shade)
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def save_fruit(rng: np.random.Generator) -> None:
    names = {
        "fruit.zip": [
            (c, k, f"{c}/{k}/{n}.png") for c in CAMERAS for k in FRUITS for n in range(4)
        ],
        "new-fruit.zip": [("till", k, f"till/{n}.png") for n, k in enumerate(FRUITS)],
    }
    for name, pictures in names.items():
        with zipfile.ZipFile(HERE / name, "w") as archive:
            for camera, kind, path in pictures:
                archive.writestr(zipfile.ZipInfo(path), fruit(rng, camera, kind))


def main() -> None:
    rng = np.random.default_rng(0)
    files = {
        "customers.csv": pd.concat(
            customers(rng, branch, rng.integers(24, 52)) for branch in BRANCHES.split()
        ),
        "new-branch.csv": customers(rng, "stirling", 12),
        "spanish.csv": tickets(rng, "spanish", 12, 120),
    }
    languages = ["english", "french", "german"]
    files |= {f"tickets/{name}.csv": tickets(rng, name, 15, 150) for name in languages}
    files["later-tickets.csv"] = pd.concat(
        tickets(rng, name, 60, 60).assign(task=name)[["task", "label", "text"]]
        for name in languages
    )
    openings = dict.fromkeys(BRANCHES.split()[:8], "2019-01") | {"stirling": "2024-03"}
    sales = pd.concat(loaves(rng, shop, opened) for shop, opened in openings.items())
    files |= {
        "loaves/until-2023.csv": sales[sales.month < "2024"],
        "loaves/2024-first-half.csv": sales[sales.month.between("2023-12", "2024-06")],
        "loaves/2024-second-half.csv": sales[sales.month >= "2024-07"],
    }
    clinic = patients(np.random.default_rng(1), 205)
    files["patients.csv"] = clinic[:200]
    files["new-patients.csv"] = clinic[200:][["age", "sex", "weight", "glucose"]]
    sold = shelves(np.random.default_rng(2))
    is_new = (sold.store == "bath") & (sold["product"] == "cider")
    files["shelves.csv"], files["new-shelves.csv"] = sold[~is_new], sold[is_new]
    save_fruit(np.random.default_rng(3))
    for name, table in files.items():
        (HERE / name).parent.mkdir(exist_ok=True)
        table.to_csv(HERE / name, index=False)


if __name__ == "__main__":
    main()
