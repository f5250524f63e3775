-- The queue of waiters, which every kind shares.
--
--   <stem>queue    sorted set: owner, by time of arrival
--   <stem>waiters  hash: owner -> '<asked at> <mode> <lease> <flags> <count> <extra> <seq>'
--                        'open'   -> when the turn of Redisson's waiters ends
--                        'writer' -> until when a quorum's writer holds off readers
--                        'upgrade' -> that a reader waits to be the only one
--
-- Neither key bears on exclusion, and waiters rebuild both by asking again.
local OPEN_FOR, OPEN_EVERY, OPEN_BLIND = 25, 50, 1000

local function openChannel(l, mode)
  local rw = mode == 'read' or mode == 'write'
  return (rw and 'redisson_rwlock:' or 'redisson_lock__channel:') .. braced(l.key)
end

-- fairChannel is that of the first in Redisson's fair queue, for a release with the flag f.
local function fairChannel(key, flags)
  local head = find(flags, 'f', 1, true) and pcall_('lindex', 'redisson_lock_queue:' .. braced(key), '0')
  return type(head) == 'string' and 'redisson_lock__channel:' .. braced(key) .. ':' .. head
end

local function announce(l, mode)
  local fair = fairChannel(l.key, l.flags)
  local heard = fair and publish(fair, '0')
  return publish(openChannel(l, mode), mode == 'write' and '1' or '0') or heard
end

local function note(l, field, value)
  local added = call('hset', l.waiters, field, value)
  call('pexpire', l.waiters, '3000')
  return added == 1
end

local function noted(l, field)
  return tonumber(call('hget', l.waiters, field))
end

-- join reports whether the waiter had no place before.
local function join(l, c)
  local added = note(l, c.owner, int(now()) .. ' ' .. c.mode .. ' ' .. c.lease .. ' ' .. c.detail)
  -- An upgrade goes first, since the writers who wait are waiting for its read.
  local first = flagged(c, 'e') and call('zrange', l.queue, '0', '0', 'withscores')[2]
  call('zadd', l.queue, 'nx', int(first and math.min(first - 1, micros) or micros + c.index), c.owner)
  call('pexpire', l.queue, '3000')
  return added
end

-- leave reports whether the owner was waiting.
local function leave(l, owner)
  return call('hdel', l.waiters, owner) == 1 and call('zrem', l.queue, owner) == 1
end

-- listeners returns the channels' numbers of subscribers, if those can be trusted.
local function listeners(...)
  local counts = pcall_('pubsub', sharded and 'shardnumsub' or 'numsub', ...)
  if counted and not counts.err then
    return counts[2], counts[4]
  end
end

-- grant makes a waiter a holder, but only for the rest of its liveness, so that
-- a frozen one stalls the queue for seconds. The message gives the duration as
-- counted from the waiter's last ask. One that has stopped listening is passed over.
local function grant(l, c, asked, lease)
  local channel = l.stem .. 'grant:' .. string.sub(c.owner, 1, 36)
  -- This is decided before publishing. A message that reports no receiver can
  -- still arrive, through a replica or a proxy, so a grant is never taken back.
  if find(c.flags, 'l') and listeners(channel) == 0 then
    return
  end
  local waited = math.max(now() - asked, 0)
  local ms = math.min(lease, LIVENESS - waited)
  kinds[c.mode].take(l, c, ms)
  publish(channel, c.seq .. ' ' .. int(waited + ms) .. ' ' .. c.owner .. tokensFor(braced(l.key), c.flags, l.flags))
end

-- advance grants the lock to waiters, in order, for as long as they fit. It
-- stops at asker, and reports whether nobody is left ahead of that one.
local function advance(l, asker)
  for _ = 1, PAGE do
    if l.state and l.state ~= 'read' and l.state ~= 'semaphore' then
      return false
    end
    local owner = call('zrange', l.queue, '0', '0')[1]
    if not owner or owner == asker then
      return true
    end
    local asked, mode, lease, flags, count, extra, seq = match(call('hget', l.waiters, owner) or '', WAITER)
    local c = asked and kinds[mode] and now() - asked < LIVENESS
      and {owner = owner, mode = mode, flags = flags, count = count, extra = tonumber(extra), seq = seq}
    if c and not fits(l, c) then
      return false
    end
    call('zrem', l.queue, owner)
    call('hdel', l.waiters, owner)
    if c then
      grant(l, c, asked, tonumber(lease))
    end
  end
  l.unfinished = true
  return false
end

-- externalWaiters reports whether anybody waits who is not in the queue, or nil
-- if that cannot be known. Our waiters listen on Redisson's channel and on a second
-- one, so any surplus on the first is Redisson. Its fair waiters have a channel each.
local function externalWaiters(l, mode)
  local fair = fairChannel(l.key, l.flags)
  if fair and listeners(fair) ~= 0 then
    return true
  end
  local all, ours = listeners(openChannel(l, mode), l.stem .. 'news')
  return all and all > ours
end

-- yieldToExternal decides whether to leave a free lock to them for a moment.
local function yieldToExternal(l, mode)
  local present = externalWaiters(l, mode)
  if present == false then
    return false
  end
  local last = noted(l, 'open')
  if not present and not last then
    if call('exists', l.queue) == 1 then
      note(l, 'open', int(now()))
    end
    return false
  elseif last and now() < last + (present and OPEN_EVERY or OPEN_BLIND) then
    return false
  end
  note(l, 'open', int(now() + OPEN_FOR))
  return true
end

-- passOn follows the departure of a holder in the given mode, and returns the
-- reply to its release.
local function passOn(l, mode)
  if l.state == 'read' and l.whole and #l.fields == 4 and noted(l, 'upgrade') then
    publish(l.stem .. 'news', '0')
  end
  if l.state or not yieldToExternal(l, mode) then
    advance(l)
  end
  return (not l.state or mode == 'write' and l.state == 'read') and announce(l, mode) and 2 or 1
end
