"""Training, from end to end: clean, learn from the last days, build from all days, write a run."""

from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path

from abo_core.compute.progress import Progress, part_of, silent
from abo_core.domain.attributes import ATTRIBUTE_PREFIX
from abo_core.domain.eligibility import SOLD_OUT
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.domain.profile import Profile, sample_of
from abo_core.errors import InputError
from abo_core.live.archiving import prune_archive
from abo_core.live.spool import drain_spool
from abo_core.settings import BuildInfo, Settings
from abo_core.settings.build import ShopperInfo
from abo_core.settings.home import Home
from abo_core.storage.experiment_record import with_recorded_experiment
from abo_core.storage.run import TOWERS, Manifest, Run
from abo_recommend.checks import check_settings
from abo_training.engines.base import Dataset, Engine, concatenate
from abo_training.ensemble import exploration
from abo_training.ensemble.folds import validation_folds
from abo_training.ensemble.learning import learn
from abo_training.evaluation.baseline import best_sellers_ndcg
from abo_training.evaluation.gate import judge
from abo_training.evaluation.stored_fold import save_fold
from abo_training.jobs.carry_over import CarryOver
from abo_training.jobs.factor_state import FactorState
from abo_training.jobs.inputs import Inputs, job_name, open_engine
from abo_training.jobs.workspace import workspace
from abo_training.models import FACTOR_MODELS, Builder, configured_models, left_out
from abo_training.models.sold_out import with_sold_out
from abo_training.preparation.arrivals import with_arrival_days
from abo_training.preparation.cleaning import Cleaned, clean
from abo_training.preparation.follow_ups import ONE_LINE_ORDERS
from abo_training.preparation.products import SHARED_PAGES, NumberedProducts, number_products
from abo_training.preparation.reading import EventReader
from abo_training.preparation.shop import Shop, ShopDays
from abo_training.preparation.timeline import LONGEST_WINDOW, as_date
from abo_training.preparation.visits import BROWSING
from abo_training.runs.files import finish, read_summary, write_tables
from abo_training.runs.lists import WrittenLists, write_lists
from abo_training.runs.session_index import index_tables, towers_of
from abo_training.runs.summary import BuildPlan, Summary
from abo_training.sessions.best_sellers import best_sellers, session_thresholds
from abo_training.sessions.learning import Choice, choose_blend
from abo_training.sessions.replay import Replay
from abo_training.shoppers import learning as personal
from abo_training.shoppers.histories import histories_of
from abo_training.shoppers.tables import count_shoppers, write_shopper_tables
from abo_training.sources.id_matching import read_id_tables

# Above either, models keep fewer candidates.
LARGE_PRODUCTS, LARGE_VISITS = 200_000, 2_000_000


def train(
    inputs: Inputs, settings: Settings, live: Run | None = None, progress: Progress = silent
) -> Run:
    """Write a new run into the home. `live` is the one that it follows, and is compared with."""
    settings = with_recorded_experiment(settings)
    configured_models(settings)  # first, as a typo should not cost reading the input
    settings = settings.model_copy(update={"home": settings.home.absolute()})  # for other machines
    home = Home(settings.home, settings.retailer)
    drain_spool(home)
    with home.turn():  # this lock keeps the archive's files from being merged meanwhile
        inputs = inputs.with_archive(home)
        with (
            workspace(home, job_name(inputs, settings)) as folders,
            open_engine(inputs, settings, folders) as engine,
        ):
            run = write_run(engine, inputs, settings, folders.run, live, progress)
        kept_days = max(
            LONGEST_WINDOW, settings.input.window_days or 0, settings.shoppers.history_days
        )
        last_day = min(read_summary(run).last_day, datetime.now(UTC).date())
        prune_archive(home, date.fromordinal(max(1, last_day.toordinal() - kept_days)))
    return run


def read_events(engine: Engine, inputs: Inputs, settings: Settings) -> EventReader:
    if not (inputs.events or inputs.catalog):
        raise InputError("no events given, and none are archived: name their file with --events")
    return EventReader(engine, inputs.events, read_id_tables(inputs.catalog, settings), settings)


def prepare(
    reader: EventReader, inputs: Inputs, progress: Progress = silent
) -> tuple[Dataset, Cleaned, NumberedProducts]:
    progress("Cleaning", 0.05)
    visits, cleaned = clean(reader, bool(inputs.catalog))
    progress("Reading the catalog", 0.1)
    products, visits = number_products(reader, visits, inputs.catalog, inputs.offers)
    check_settings(reader.settings, products.attributes)
    return visits, cleaned, products


def is_large(cleaned: Cleaned, products: NumberedProducts) -> bool:
    return products.size > LARGE_PRODUCTS or cleaned.visit_count > LARGE_VISITS


def make_plan(cleaned: Cleaned, products: NumberedProducts, settings: Settings) -> BuildPlan:
    models = configured_models(settings, large=is_large(cleaned, products))
    reasons = left_out(models, products.inputs)
    spared = reasons.keys() - left_out(configured_models(settings), products.inputs).keys()
    reasons |= dict.fromkeys(spared, "too slow for a shop this large, unless enabled")
    return BuildPlan(
        events=cleaned.reading,
        catalog=products.catalog,
        offers=products.offers,
        files_cached=cleaned.files_cached,
        first_day=as_date(cleaned.window.first),
        last_day=as_date(cleaned.window.last),
        visits=cleaned.visit_count,
        products=products.size,
        overlaps=products.overlaps,
        not_recommended=products.left_out,
        service_lines=products.service_lines,
        models=[name for name in models if name not in reasons],
        models_left_out=reasons,
    )


def write_run(
    engine: Engine,
    inputs: Inputs,
    settings: Settings,
    folder: Path,
    live: Run | None = None,
    progress: Progress = silent,
) -> Run:
    progress("Reading events", 0)
    visits, cleaned, products = prepare(read_events(engine, inputs, settings), inputs, progress)
    plan, large = make_plan(cleaned, products, settings), is_large(cleaned, products)
    configured = configured_models(settings, large=large)
    models = {name: configured[name] for name in plan.models}
    factors = FactorState(inputs, settings, cleaned.window.last)
    carry_over = CarryOver(engine, live, plan, products, models, settings)
    builder = Builder(factors.remembering(models), carry_over.text_candidates())
    shop_days = ShopDays(engine, products, visits, settings.rules)
    each_fold = validation_folds(
        shop_days, builder, settings, part_of(progress, 0.15, 0.4, "Trying ")
    )
    folds = list(islice(each_fold, 1))
    if not (learnt := carry_over.learnt(folds[0]) if folds else None):
        folds += each_fold
        progress("Learning how to rank", 0.4)
        learnt = learn(folds, plan.models, settings)
    each_fold.close()
    days = [cleaned.window.last, *(fold.shop.today for fold in folds)]
    if folds and learnt.quality:
        save_fold(folds[0], folder)
        learnt.quality.best_sellers_ndcg = best_sellers_ndcg(folds[0])
    build, histories = _session_build(products, settings), None
    if settings.shoppers.enabled:
        histories = histories_of(engine, visits, cleaned.older_orders, products.table)
        histories = histories if count_shoppers(engine, histories) else None

    def learn_networks() -> tuple[Choice, personal.Choice]:
        if kept := carry_over.kept:
            choices = kept.sessions, kept.shoppers
        else:
            choices = (
                choose_blend(folds, builder, learnt.rankers, build, settings),
                personal.choose_ranker(folds, histories, learnt.rankers, settings, large),
            )
        folds.clear()  # to free their memory
        return choices

    def write_the_lists() -> tuple[Shop, WrittenLists, Dataset | None]:
        shop = shop_days.on(cleaned.window.last)
        candidates = builder.build(shop, shop.products, part_of(progress, 0.5, 0.66, "Building "))
        if histories:
            write_shopper_tables(folder, shop, histories, candidates, large)
        if products.left_out[SOLD_OUT]:
            progress("Building lists for sold-out products", 0.66)
            candidates = with_sold_out(shop, candidates)
        progress("Ranking", 0.7)
        shop = exploration.with_exploration(shop, settings)
        lists = write_lists(folder, shop, candidates, learnt.rankers, settings)
        progress("Writing the run", 0.9)
        dated = with_arrival_days(shop, cleaned.window.first, live)
        write_tables(folder, shop, dated, products.attributes, candidates, learnt.rankers)
        towers = towers_of(shop, candidates) if settings.sessions.enabled else None
        return shop, lists, towers

    choices, written = engine.both(learn_networks, write_the_lists)
    (choice, for_users), (shop, lists, towers) = choices, written
    now, build.learnt_blend = datetime.now(UTC), choice.blend
    if histories:
        build.shoppers = ShopperInfo(
            last_day=shop.today,
            built_at=now,
            ranker=for_users.ranker,
            reordering=dict(for_users.reordering),
        )
    thresholds = _write_sessions(folder, shop, build, lists, towers, settings)
    carry_over.save(folder, learnt, choice, for_users)
    reports = factors.finish(shop, builder.models, days)
    manifest = Manifest(
        run_id=folder.name,
        retailer=settings.retailer,
        created_at=now,
        ranked_at=now,
        merchandising=settings.merchandising,
        placements=settings.placements,
        lists_reflect_rules=False,
        experiment=settings.experiment,
        attributes=products.attributes,
        catalog_columns=[name.removeprefix(ATTRIBUTE_PREFIX) for name in plan.catalog.columns]
        if plan.catalog
        else [],
        offer_columns=["available", *plan.offers.columns] if plan.offers else [],
        catalog_time=products.catalog_time,
        offers_time=products.offers_time,
        newest_event=cleaned.newest_event,
        list_length=settings.list_length,
        counts=lists.counts,
        sources=[*builder.models, *[exploration.SOURCE] * (exploration.TRACKED in shop.inputs)],
        weights=learnt.shares,
        has_catalog=bool(inputs.catalog),
        category_root=build.category_root,
        has_children_products=products.has_children_products,
        families_share_pages=SHARED_PAGES in products.inputs,
        rules=settings.rules,
        sessions=build.sessions,
        learnt_blend=build.learnt_blend,
        offers_repeats=build.offers_repeats,
        shoppers=build.shoppers,
        session_thresholds=thresholds,
        best_sellers=best_sellers(shop, lists.tables, build),
        has_towers=settings.sessions.enabled and FACTOR_MODELS[0] in reports,
        quality=learnt.quality,
        verdict=judge(learnt.quality, live.manifest.quality if live else None),
    )
    summary = Summary(
        **dict(plan),
        factors=reports,
        ranking=learnt.methods,
        kept_from=carry_over.kept.day if carry_over.kept else None,
        sessions=choice.method,
        shoppers=for_users.method,
        most_recommended=lists.favourites,
    )
    profile = Profile(
        columns=_columns(plan),
        events=products.events,
        lists=lists.listed,
        pairs_follow_ups=ONE_LINE_ORDERS in products.inputs,
    ).with_products([engine.gather(sample_of, products.table)])
    return finish(folder, manifest, summary, profile, settings)


def _session_build(products: NumberedProducts, settings: Settings) -> BuildInfo:
    """Return what the session blend reads of a build, before anything is learnt."""
    sessions, has_clicks = settings.sessions, not products.inputs.isdisjoint(BROWSING)
    return BuildInfo(
        category_root=products.category_root,
        rules=settings.rules,
        sessions=sessions if sessions.enabled else None,
        offers_repeats=has_clicks
        or ("repeat_weight" in sessions.model_fields_set and sessions.repeat_weight > 0),
    )


def _write_sessions(
    folder: Path,
    shop: Shop,
    build: BuildInfo,
    lists: WrittenLists,
    towers: Dataset | None,
    settings: Settings,
) -> dict[int, float]:
    """Write the session index beside the run's lists, and return the best sellers' thresholds."""
    if not settings.sessions.enabled:
        return {}
    engine, index = shop.engine, index_tables(shop, settings.sessions.recent)
    tables = index.stored(engine) | ({TOWERS: towers} if towers else {})
    engine.save({folder / name: table for name, table in tables.items()})
    rows = engine.apply(concatenate, lists.tables[DEFAULT_PLACEMENT], to="item")
    return session_thresholds(Replay(shop, build, settings.list_length, index, rows, towers))


def _columns(plan: BuildPlan) -> dict[str, list[str]]:
    """Return the input's columns whose loss would change the lists."""
    events = set(plan.events.columns) - {"event", "title", "attribution_token", "list_id"}
    columns = {"events": events} if events else {}  # the archive alone has no columns to lose
    for source, reading in (("catalog", plan.catalog), ("offers", plan.offers)):
        columns[source] = set(reading.columns if reading else ()) - {"item_id"}
        columns[source] -= {name for name in columns[source] if name.startswith(ATTRIBUTE_PREFIX)}
    return {source: sorted(names - {"retailer"}) for source, names in columns.items()}
