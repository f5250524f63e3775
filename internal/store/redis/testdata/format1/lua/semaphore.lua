-- A semaphore is a hash of owner -> permits and mode -> 'semaphore <used>/<limit>'.
-- A sorted set beside it has the time at which each owner's lease ends.
--
-- A claim has count permits, and extra is the limit.

local function setUsed(l, used)
  l.used = used
  if used > 0 then
    call('hset', l.key, 'mode', 'semaphore ' .. used .. '/' .. l.limit)
  else
    call('del', l.key, l.stem .. 'leases')
    l.state = nil
  end
end

local function dropPermits(l, owner)
  local permits = tonumber(call('hget', l.key, owner)) or 0
  call('hdel', l.key, owner)
  call('zrem', l.stem .. 'leases', owner)
  setUsed(l, l.used - permits)
end

local function keepLeases(l)
  call('pexpire', l.stem .. 'leases', int(l.ttl + 1))
end

kinds.semaphore = {
  look = function(l)
    local leases = l.stem .. 'leases'
    if call('exists', leases) == 0 then
      -- It was evicted. No holder was promised more than the hash's TTL.
      for _, owner in ipairs(call('hkeys', l.key)) do
        if owner ~= 'mode' then
          call('zadd', leases, int(now() + l.ttl), owner)
        end
      end
      keepLeases(l)
    end
    local dead = call('zrangebyscore', leases, '-inf', '(' .. int(now()), 'limit', '0', '256')
    for _, owner in ipairs(dead) do
      if l.state then
        dropPermits(l, owner)
      end
    end
    return #dead > 0 and #dead < 256
  end,

  fits = function(l, c)
    return c.extra == l.limit and l.used + c.count <= l.limit
  end,

  holds = function(l, owner)
    return call('hexists', l.key, owner) == 1 and 'semaphore'
  end,

  take = function(l, c, ms)
    if not l.state then
      call('del', l.stem .. 'leases')
      l.used, l.limit = 0, c.extra
    end
    local added = call('hset', l.key, c.owner, c.count) == 1
    grow(l, ms)
    l.state, l.holder = 'semaphore', c.owner
    if added then
      setUsed(l, l.used + c.count)
    end
    call('zadd', l.stem .. 'leases', 'gt', int(now() + ms), c.owner)
    keepLeases(l)
  end,

  drop = function(l, owner)
    dropPermits(l, owner)
    local last = l.state and call('zrange', l.stem .. 'leases', '-1', '-1', 'withscores')[2]
    if last and last - now() + 2 < l.ttl then
      l.ttl = math.max(last - now() + 2, 1)
      call('pexpire', l.key, int(l.ttl))
      keepLeases(l)
    end
  end,

  describe = function(l, field)
    local ends = call('zscore', l.stem .. 'leases', field)
    return field, ends and ends - now() or l.ttl
  end,
}
