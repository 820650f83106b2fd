-- Shoppers' recent feedback, and the dot products and norms that follow from it.
-- Redis runs a script whole and alone, so any number of workers may call this at once. Feedback only
-- ever rises to a maximum, so an event that arrives twice changes nothing the second time.
--
--   u:SHOPPER  hash     product -> kinds of event (4 bits) + 16 * weight
--   d:PRODUCT  zset     neighbour -> dot product * SHIFT + shoppers in common
--   norms      hash     product -> sum of squared weights
--   expiry     zset     SHOPPER .. kind .. product -> time
--   recent     zset     SHOPPER .. product -> time, within the trending window
--   trending   zset     product -> its members of `recent`
--   s:SESSION  zset     product -> time
--   us:SHOPPER set      sessions
local call = redis.call
local action, prefix = ARGV[1], KEYS[1]
local SHIFT, MOST_PRODUCTS, SESSION_LENGTH = 2 ^ 22, 200, 20
local feedback_after, trending_after = tonumber(ARGV[2]), tonumber(ARGV[3])
local session_after, session_ms = tonumber(ARGV[4]), ARGV[5]
local weights = cjson.decode(ARGV[6])
local FIRST = 7

local function set_kinds(shopper, product, stored, kinds)
  local key, before, after = prefix .. 'u:' .. shopper, math.floor(stored / 16), 0
  for kind = 0, 3 do
    if bit.band(kinds, 2 ^ kind) > 0 then after = math.max(after, weights[kind + 1]) end
  end
  if before ~= after then
    if call('HINCRBY', prefix .. 'norms', product, after * after - before * before) == 0 then
      call('HDEL', prefix .. 'norms', product)
    end
    local joined = (after > 0 and 1 or 0) - (before > 0 and 1 or 0)
    local own, others = prefix .. 'd:' .. product, call('HGETALL', key)
    for at = 1, #others, 2 do
      local other = others[at]
      if other ~= product then
        local change = string.format('%d', (after - before) * math.floor(others[at + 1] / 16) * SHIFT + joined)
        local theirs = prefix .. 'd:' .. other
        if call('ZINCRBY', own, change, other) == '0' then
          call('ZREM', own, other)
          call('ZREM', theirs, product)
        else
          call('ZINCRBY', theirs, change, product)
        end
      end
    end
  end
  if kinds == 0 then call('HDEL', key, product) else call('HSET', key, product, kinds + 16 * after) end
end

local function stored_of(shopper, product)
  return tonumber(call('HGET', prefix .. 'u:' .. shopper, product) or 0)
end

local function leave_trending(member)
  local product = string.sub(member, 17)
  if call('ZREM', prefix .. 'recent', member) == 1
      and call('ZINCRBY', prefix .. 'trending', -1, product) == '0' then
    call('ZREM', prefix .. 'trending', product)
  end
end

local function add(shopper, session, product, kind, time)
  local moment, stored = tonumber(time), stored_of(shopper, product)
  if session ~= '' and moment > session_after then
    local key, sessions = prefix .. 's:' .. session, prefix .. 'us:' .. shopper
    call('ZADD', key, 'GT', time, product)
    call('ZREMRANGEBYRANK', key, 0, -SESSION_LENGTH - 1)
    call('PEXPIRE', key, session_ms)
    call('SADD', sessions, session)
    call('PEXPIRE', sessions, ARGV[FIRST])
  end
  if moment <= feedback_after
      or stored == 0 and call('HLEN', prefix .. 'u:' .. shopper) >= MOST_PRODUCTS then
    return
  end
  if call('ZADD', prefix .. 'expiry', 'GT', time, shopper .. kind .. product) == 1 then
    set_kinds(shopper, product, stored, bit.bor(stored % 16, 2 ^ kind))
  end
  if moment > trending_after and call('ZADD', prefix .. 'recent', 'GT', time, shopper .. product) == 1 then
    call('ZINCRBY', prefix .. 'trending', 1, product)
  end
end

if action == 'add' then
  for at = FIRST + 1, #ARGV, 5 do
    if call('SISMEMBER', prefix .. 'forgotten', ARGV[at]) == 0 then
      add(ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4])
    end
  end
elseif action == 'expire' then
  local old = call('ZRANGEBYSCORE', prefix .. 'expiry', '-inf', ARGV[2], 'LIMIT', 0, ARGV[FIRST])
  for _, member in ipairs(old) do
    local shopper, product = string.sub(member, 1, 16), string.sub(member, 18)
    local stored = stored_of(shopper, product)
    set_kinds(shopper, product, stored, bit.band(stored % 16, 15 - 2 ^ string.sub(member, 17, 17)))
    call('ZREM', prefix .. 'expiry', member)
  end
  local stale = call('ZRANGEBYSCORE', prefix .. 'recent', '-inf', ARGV[3], 'LIMIT', 0, ARGV[FIRST])
  for _, member in ipairs(stale) do leave_trending(member) end
  return math.max(#old, #stale)
elseif action == 'forget' then
  local shopper = ARGV[FIRST]
  call('SADD', prefix .. 'forgotten', shopper)
  for _, product in ipairs(call('HKEYS', prefix .. 'u:' .. shopper)) do
    set_kinds(shopper, product, stored_of(shopper, product), 0)
    for kind = 0, 3 do call('ZREM', prefix .. 'expiry', shopper .. kind .. product) end
    leave_trending(shopper .. product)
  end
  local sessions = call('SMEMBERS', prefix .. 'us:' .. shopper)
  for _, session in ipairs(sessions) do call('DEL', prefix .. 's:' .. session) end
  call('DEL', prefix .. 'us:' .. shopper)
  return sessions
end
