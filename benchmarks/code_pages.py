"""Measure encoding detection on tables in Windows code pages that have only a few non-ASCII words."""

import argparse
import random
import tempfile
import unicodedata
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

from ballet.tables import DetectedEncodingWarning, read_table

WESTERN = "cp1252"
LATIN = ("cp1250", "cp1254", "cp1257", "cp1258")
WORD_COUNTS = (1, 2, 5)
# The words of one table are of one language.
LANGUAGES = [
    (WESTERN, "Besançon Orléans Nîmes café Montréal Genève Liège crème Noël Côte Évry Hélène François"),
    (WESTERN, "Straße Zürich München Müller Köln Düsseldorf Größe über Jäger Lübeck"),
    (WESTERN, "Peña Málaga Córdoba José Ñuñoa Bogotá año España León García"),
    (WESTERN, "São João Conceição Guimarães Brasília Belém Goiânia Maceió"),
    (WESTERN, "città perché Forlì Cantù caffè Niccolò più Cefalù"),
    (WESTERN, "Malmö Århus Tromsø Göteborg Søren Næstved Jyväskylä Björk Västerås"),
    (WESTERN, "m² °C €5 £20 µg ½ O’Brien “good” 2019–20 naïve"),
    ("cp1250", "Łódź Kraków Gdańsk Wrocław Poznań Białystok Częstochowa Toruń"),
    ("cp1250", "Plzeň České Přerov Dvořák Košice Žilina Třebíč Děčín"),
    ("cp1250", "Győr Pécs Kőszeg Gödöllő Veszprém Nyíregyháza"),
    ("cp1254", "İstanbul Şanlıurfa Diyarbakır Muğla Eskişehir Yılmaz Iğdır Kadıköy"),
    ("cp1251", "Москва Новосибирск Иванов цена да нет Омск Минск"),
    ("cp1253", "Αθήνα Θεσσαλονίκη Πάτρα ναι τιμή"),
    ("cp932", "東京 大阪府 さくら カメラ 価格"),
    ("gb18030", "北京 上海 价格 中华人民 广州"),
    ("cp1255", "ירושלים חיפה מחיר נתניה אשדוד"),
    ("cp1256", "القاهرة دبي الرياض بيروت سعر"),
    ("cp1257", "Rīga Liepāja Jūrmala Cēsis Rēzekne"),
    ("cp1257", "Klaipėda Šiauliai Panevėžys Marijampolė Kėdainiai"),
    # Windows-1258 stores most tone marks as combining characters.
    ("cp1258", "Huê\u0301 Nô\u0323i Đà Dương Thơ Phươ\u0301c"),
    ("cp874", "กรุงเทพ เชียงใหม่ ภูเก็ต ขอนแก่น ราคา"),
    ("cp949", "서울 부산 가격 인천 대구"),
    ("cp950", "臺北 高雄 價格 新竹 臺灣"),
]


def is_read_correctly(words: list[str], encoding: str, path: Path) -> bool:
    """Write a table with `words` to `path` in `encoding`, and check that it is read back, with a warning."""
    cities = [*words, *["Lyon", "Oslo"] * 20]
    path.write_text("city,n\n" + "".join(f"{city},{index}\n" for index, city in enumerate(cities)), encoding)
    with warnings.catch_warnings(record=True, action="always") as records:
        values = read_table(path)["city"].tolist()
    if not any(record.category is DetectedEncodingWarning for record in records):
        print(f"No warning for {words} in {encoding}")
    return values == [unicodedata.normalize("NFC", city) for city in cities]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", help="unused by this benchmark")
    parser.parse_args()
    rng = random.Random(0)
    results: dict[tuple[str, int], list[bool]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        for encoding, vocabulary in LANGUAGES:
            words = vocabulary.split()
            group = (
                "Windows-1252"
                if encoding == WESTERN
                else "Other Latin"
                if encoding in LATIN
                else "Other scripts"
            )
            for word_count, first_word in product(WORD_COUNTS, words):
                sample = [
                    first_word,
                    *rng.sample([word for word in words if word != first_word], word_count - 1),
                ]
                results[group, word_count].append(
                    is_read_correctly(sample, encoding, Path(directory, "table.csv"))
                )
    for (group, word_count), outcomes in results.items():
        print(f"{group:14} {word_count} word(s): {sum(outcomes)} of {len(outcomes)} tables read correctly")


if __name__ == "__main__":
    main()
