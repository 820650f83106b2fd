"""Products and stock that changed between builds: a log in Redis, and each server's copy of it."""

import json
import time
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from abo_core.live.connection import reaching_redis
from abo_core.live.posted import PostedItem
from abo_core.live.state import key_prefix
from abo_core.products import Fields
from abo_core.settings import LiveSettings

MOST_UPDATES = 500_000  # products; past that, the longest unchanged are dropped
_PAGE = 1000
# Each product's latest fields, with when each was set, and its place in the order of changes.
_PUT = """
local fields, order, epoch = KEYS[1] .. 'updates', KEYS[1] .. 'updated', KEYS[1] .. 'epoch'
redis.call('SET', epoch, ARGV[1], 'NX')
for at = 4, #ARGV, 2 do
  local merged = cjson.decode(redis.call('HGET', fields, ARGV[at]) or '{}')
  for name, value in pairs(cjson.decode(ARGV[at + 1])) do merged[name] = {value, ARGV[2]} end
  redis.call('HSET', fields, ARGV[at], cjson.encode(merged))
  redis.call('ZADD', order, redis.call('INCR', KEYS[1] .. 'changes'), ARGV[at])
end
for _, old in ipairs(redis.call('ZRANGE', order, 0, -tonumber(ARGV[3]) - 1)) do
  redis.call('HDEL', fields, old)
  redis.call('ZREM', order, old)
end
"""
_SINCE = """
local found = redis.call('ZRANGEBYSCORE', KEYS[1] .. 'updated', '(' .. ARGV[1], '+inf',
  'WITHSCORES', 'LIMIT', 0, ARGV[2])
local rows = {}
for at = 1, #found, 2 do
  rows[#rows + 1] = {found[at], found[at + 1], redis.call('HGET', KEYS[1] .. 'updates', found[at])}
end
return {redis.call('GET', KEYS[1] .. 'epoch') or '', rows}
"""


class Updates:
    def __init__(self, redis: Any, settings: LiveSettings, retailer: str) -> None:
        self._prefix = key_prefix(settings, retailer)
        self._put, self._since = redis.register_script(_PUT), redis.register_script(_SINCE)
        self._epoch, self._seen = b"", 0
        self.fields: dict[str, Fields] = {}

    def put(self, items: Sequence[PostedItem]) -> None:
        changes = (
            own for item in items for own in (item.item_id, item.model_dump_json(exclude_none=True))
        )
        with reaching_redis():
            self._put(
                [self._prefix], [uuid4().hex, round(1000 * time.time()), MOST_UPDATES, *changes]
            )

    def reset(self) -> None:
        self._epoch, self._seen = b"", 0
        self.fields.clear()

    def catch_up(self) -> list[str]:
        """Copies one page of changes, and returns their products."""
        with reaching_redis():
            epoch, rows = self._since([self._prefix], [self._seen, _PAGE])
        if epoch != self._epoch:  # Redis lost its data; what is known here still holds
            was_behind, self._epoch, self._seen = self._seen, epoch, 0
            if was_behind:
                return self.catch_up()
        for item_id, change, fields in rows:
            self.fields.pop(item_id.decode(), None)
            self.fields[item_id.decode()], self._seen = json.loads(fields), int(change)
        while len(self.fields) > MOST_UPDATES:
            del self.fields[next(iter(self.fields))]
        return [item_id.decode() for item_id, *_ in rows]
