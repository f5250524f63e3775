-- A semaphore is a hash of owner -> permits and mode -> 'semaphore <used>/<limit>'.
-- A sorted set beside it has the time at which each owner's lease ends.
--
-- A claim has count permits, and extra is the limit. With the flag z that need not be the
-- stored one, and replaces it when the claim is admitted.

-- Behind a hook that changes keys, earlier releases keep the leases under the stem
-- as it was sent. While their set has this lock's holders it is used, since a holder
-- that renewed in another set would be taken for dead.
local function leasesOf(l)
  if not l.leases then
    local sent = l.sentStem .. 'leases'
    local earlier = l.sentStem ~= l.stem and l.state == 'semaphore' and call('zscore', sent, l.holder)
    l.leases = earlier and sent or l.stem .. 'leases'
  end
  return l.leases
end

local function setUsed(l, used)
  l.used = used
  if used > 0 then
    call('hset', l.key, 'mode', 'semaphore ' .. used .. '/' .. l.limit)
  else
    call('del', l.key, leasesOf(l))
    l.state = nil
  end
end

local function dropPermits(l, owner)
  local permits = tonumber(call('hget', l.key, owner)) or 0
  call('hdel', l.key, owner)
  call('zrem', leasesOf(l), owner)
  setUsed(l, l.used - permits)
end

local function keepLeases(l)
  call('pexpire', leasesOf(l), int(l.ttl + 1))
end

-- While the leases are being listed again, the set ends with a member that gives the
-- cursor. Its time is never, which keeps every release from shortening the hash's TTL
-- under a holder that is not listed yet.
local RELISTING, NEVER = 'relisting ', '4503599627370496'

-- relist gives a page of the holders a lease, after the set was evicted. No holder was
-- promised more than the hash's TTL.
local function relist(l, leases, cursor)
  local fields, rest = page(l.key, cursor)
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      call('zadd', leases, 'nx', int(now() + l.ttl), fields[i])
    end
  end
  call('zrem', leases, RELISTING .. cursor)
  if rest ~= '0' then
    call('zadd', leases, NEVER, RELISTING .. rest)
    l.relisting, l.unfinished = true, true
  end
  keepLeases(l)
end

kinds.semaphore = {
  look = function(l)
    local leases = leasesOf(l)
    local last = call('zrange', leases, '-1', '-1')[1]
    local cursor = not last and '0' or string.match(last, '^' .. RELISTING .. '(%d+)$')
    if cursor then
      relist(l, leases, cursor)
    end
    -- A time below zero is an earlier release's on a 32-bit server, and says nothing.
    local dead = call('zrangebyscore', leases, '0', '(' .. int(now()), 'limit', '0', PAGE)
    for _, owner in ipairs(dead) do
      if l.state then
        dropPermits(l, owner)
      end
    end
    l.unfinished = l.unfinished or #dead == PAGE
    return #dead > 0 and not l.unfinished
  end,

  -- firstLapse returns the milliseconds until some permits come free by themselves.
  firstLapse = function(l)
    local ends = call('zrangebyscore', leasesOf(l), '0', '+inf', 'withscores', 'limit', '0', '1')[2]
    return ends and math.max(ends - now(), 1) or l.ttl
  end,

  fits = function(l, c)
    return (c.extra == l.limit or flagged(c, 'z')) and l.used + c.count <= c.extra
  end,

  holds = function(l, owner)
    return call('hexists', l.key, owner) == 1 and 'semaphore'
  end,

  take = function(l, c, ms)
    -- This is the first write, so that a full server refuses a new holder.
    local added = call('hset', l.key, c.owner, c.count) == 1
    if not l.state then
      call('del', leasesOf(l))
      l.used = 0
    end
    grow(l, ms)
    l.state, l.holder = 'semaphore', c.owner
    if added then
      l.limit = c.extra
      setUsed(l, l.used + c.count)
    end
    -- One that is not listed yet may have been promised more than it asks for now.
    call('zadd', leasesOf(l), 'gt', int(now() + (l.relisting and not added and l.ttl or ms)), c.owner)
    keepLeases(l)
  end,

  drop = function(l, owner)
    dropPermits(l, owner)
    local last = l.state and call('zrange', leasesOf(l), '-1', '-1', 'withscores')[2]
    if last and tonumber(last) > 0 and last - now() + 2 < l.ttl then
      l.ttl = math.max(last - now() + 2, 1)
      call('pexpire', l.key, int(l.ttl))
      keepLeases(l)
    end
  end,

  describe = function(l, field)
    local ends = call('zscore', leasesOf(l), field)
    return field, ends and ends - now() or l.ttl
  end,
}
