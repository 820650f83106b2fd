"""Each model as its documentation states it: plain, slow, and sharing no code with the product."""

import math
from collections import Counter, defaultdict

BROWSING = {"view", "search", "cart"}
WEIGHTS = {"view": 1, "search": 1, "cart": 2, "purchase": 3}


class Reference:
    def __init__(self, events, catalog):
        self.catalog = {row["item_id"]: row for row in catalog.iter_rows(named=True)}
        self.today = events["timestamp"].max().date()
        self.visits = defaultdict(list)
        for row in events.iter_rows(named=True):
            shopper = row["user_id"] or ("session", row["session_id"])
            age = (self.today - row["timestamp"].date()).days
            self.visits[shopper, age].append((row["timestamp"], row["item_id"], row["event"]))
        self.popularity, self.events = Counter(), Counter()
        for (_, age), visit in self.visits.items():
            for item, _ in {(item, event) for _, item, event in visit}:
                self.popularity[item] += 0.5 ** (age / 7)
                self.events[item] += 1
        self.items = set(self.catalog) | set(self.events)

    def field(self, item, name):
        value = self.catalog.get(item, {}).get(name)
        return value.lower() if isinstance(value, str) else value

    def department(self, item):
        return (self.field(item, "category") or "").split(" > ")[0]

    def allowed(self, item, other):
        same_audience = bool(self.field(item, "adult")) == self.field(other, "adult")
        return item != other and self.field(other, "available") and same_audience

    def _lists(self, score):
        pairs = ((i, j) for i in self.items for j in self.items if self.allowed(i, j))
        lists = defaultdict(dict)
        for item, other in pairs:
            if value := score(item, other):
                lists[item][other] = value
        return lists

    def cooccurrence(self, sources, targets, *, half_life_days, min_support=1, backward=0, **extra):
        scores, shoppers = Counter(), defaultdict(set)
        for (shopper, age), visit in self.visits.items():
            times = sorted({time for time, _, _ in visit})
            for item in {item for _, item, event in visit if event in sources}:
                start = min(t for t, seen, event in visit if seen == item and event in sources)
                for other, event in {(seen, event) for _, seen, event in visit if event in targets}:
                    moments = [t for t, seen, kind in visit if (seen, kind) == (other, event)]
                    steps = max(1, abs(times.index(min(moments)) - times.index(start)))
                    weight = 0.5 ** (age / half_life_days) * WEIGHTS[event]
                    weight *= 1 if max(moments) >= start else backward
                    weight /= len({seen for _, seen, _ in visit}) ** extra["length_damping"]
                    if weight:
                        scores[item, other] += weight / steps ** extra["closeness"]
                        shoppers[item, other].add(shopper)
        return self._supported(scores, shoppers, min_support, extra["popularity_damping"])

    def _supported(self, scores, shoppers, min_support, popularity_damping):
        def score(item, other):
            ours, theirs = self.department(item), self.department(other)
            needed = max(min_support, 2 if ours and theirs and ours != theirs else 1)
            if len(shoppers[item, other]) >= needed:
                return scores[item, other] / self.events[other] ** popularity_damping
            return None

        return self._lists(score)

    def related(self, **settings):
        return self.cooccurrence(BROWSING, BROWSING, **settings)

    def order_after_click(self, **settings):
        return self.cooccurrence(BROWSING, {"purchase"}, **settings)

    def purchased_together(self, **settings):
        return self.cooccurrence({"purchase"}, {"purchase"}, backward=1, **settings)

    def together(self, **settings):
        return self.cooccurrence(set(WEIGHTS), set(WEIGHTS), backward=1, **settings)

    lately_together = together

    def same_shopper(self, *, half_life_days, length_damping, popularity_damping, **extra):
        histories, scores, shoppers = defaultdict(dict), Counter(), defaultdict(set)
        for (shopper, age), visit in self.visits.items():
            histories[shopper][age] = {(item, event) for _, item, event in visit}
        for shopper, days in histories.items():
            length = sum(len({item for item, _ in day}) for day in days.values())
            weight = 0.5 ** (min(days) / half_life_days) / length**length_damping
            entries = [entry for day in days.values() for entry in day]
            for item in {item for item, _ in entries}:
                for other, event in entries:
                    scores[item, other] += weight * WEIGHTS[event]
                    shoppers[item, other].add(shopper)
        return self._supported(scores, shoppers, extra.get("min_support", 1), popularity_damping)

    def family(self):
        def score(item, other):
            family = self.field(item, "family_id")
            if not family or family != self.field(other, "family_id"):
                return None
            stocked = {
                self.field(member, "size")
                for member in self.catalog
                if self.field(member, "family_id") == family
            }
            sizes = [size for size in ("s", "m", "l", "xl", None) if size in stocked]
            steps = abs(
                sizes.index(self.field(item, "size")) - sizes.index(self.field(other, "size"))
            )
            distance = self.field(item, "colour") != self.field(other, "colour")
            return 1 / (1 + distance + (1 + steps / (steps + 1) if steps else 0))

        return self._lists(score)

    def similar_title(self):
        return self.similar(["title"])

    def similar(self, fields=("title", "description")):
        counts = {
            item: Counter(" ".join(row[name] or "" for name in fields).lower().split())
            for item, row in self.catalog.items()
        }
        frequency = Counter(term for terms in counts.values() for term in terms)
        vectors = defaultdict(dict)
        for item, terms in counts.items():
            rarity = {t: 1 + math.log((1 + len(counts)) / (1 + frequency[t])) for t in terms}
            length = math.hypot(*(terms[term] * rarity[term] for term in terms))
            vectors[item] = {term: terms[term] * rarity[term] / length for term in terms}
        return self._lists(
            lambda i, j: sum(w * vectors[j].get(t, 0) for t, w in vectors[i].items())
        )

    def embedding(self):
        vectors = {item: row["embedding"] for item, row in self.catalog.items() if row["embedding"]}

        def distance(item, other):
            one, two = vectors[item], vectors[other]
            product = sum(a * b for a, b in zip(one, two, strict=True))
            return 1 - product / math.hypot(*one) / math.hypot(*two)

        usual = sum(distance(i, j) for i in vectors for j in vectors) / len(vectors) ** 2
        return self._lists(
            lambda i, j: i in vectors and j in vectors and (1 + distance(i, j) / usual) ** -3
        )

    def _same(self, name, unseen):
        def score(item, other):
            if self.field(item, name) and self.field(item, name) == self.field(other, name):
                return self.popularity[other] + unseen
            return None

        return self._lists(score)

    def trending(self):
        return self._same("category", 0)

    def creator(self):
        return self._same("creator", 0.01)

    def brand(self):
        return self._same("brand", 0.01)

    def publisher(self):
        return self._same("publisher", 0.01)

    def popular(self):
        return self._lists(lambda i, j: not self.field(i, "category") and self.popularity[j])


def walk(first, then, doubt, breadth):
    lists = defaultdict(Counter)
    for item, steps in first.items():
        followed = dict(list(steps.items())[:breadth])
        for via, weight in followed.items():
            for other, score in then.get(via, {}).items():
                if other != item:
                    share = weight / sum(followed.values())
                    lists[item][other] += share * score / (sum(then[via].values()) + doubt)
    return lists
