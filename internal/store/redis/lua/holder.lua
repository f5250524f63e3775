-- The other calls about holders and waiters.

-- keep is take for one who holds already. A full server refuses a script whose
-- first write could use memory, so it begins with one that cannot.
local function keep(l, c, mode)
  if l.ttl < c.ms then
    grow(l, c.ms)
  else
    call('hdel', l.key, '')
  end
  kinds[mode].take(l, c, c.ms)
end

-- sweep follows a new record. Holders that die leave theirs, so it looks at two others.
local function sweep(l)
  local sample = pcall_('hrandfield', l.records, '3', 'withvalues')
  for i = 1, #sample, 2 do
    if not holds(l, sample[i] == 'forgotten' and sample[i + 1] or sample[i]) then
      call('hdel', l.records, sample[i])
    end
  end
end

-- renew sets a holder's counts, and its lease to at least ms. It never brings
-- back a holder that has gone. It always writes, so that WAIT has something to
-- wait for. With the flag x it then passes the lock, with all of its lease, to
-- text: no acquire names that owner, so no late copy of one can bring it back.
-- number is the hold's age. It replies {'revoked', reason} in place of 1 to one that is.
-- With the flag n a leader goes by text, unless a later call has given it a newer name.
function verb.renew(l, c)
  look(l)
  local mode = held(l, c)
  if not mode then
    return 0
  end
  local state = l.state
  keep(l, c, mode)
  if l.state ~= state then
    passOn(l, mode)
  elseif c.owner ~= c.text and (flagged(c, 'x') or flagged(c, 'n') and newer(c.text, c.owner)) then
    local _, left = kinds[mode].describe(l, c.owner)
    swap(l, mode, c.owner, c.text, left + 1, c.number)
    c.owner = c.text
    if flagged(c, 'n') then
      kinds[mode].take(l, c, 0)
      publish(l.stem .. 'news', '0')
    end
  end
  local reply, added = keepRecord(l.records, c.owner, c.number, int(l.ttl + 1))
  if added then
    sweep(l)
  end
  return reply
end

-- reclaim puts back a holder that a restart has lost, and then renews it. text is its highest token,
-- or 0. It replies as renew does; {'busy', 0, a holder} if it does not fit; and 0 if a higher
-- token has been given out, since somebody has then had the lock.
function verb.reclaim(l, c)
  local token = tonumber(c.text)
  c.text = ''
  look(l)
  if not held(l, c) then
    if l.state == 'semaphore' and flagged(c, 'z') then
      c.extra = math.max(c.extra, l.limit) -- Holders that came in later may have had a higher limit.
    end
    if not fits(l, c) then
      return {'busy', 0, l.holder or ''}
    end
    if token > 0 then
      if (tonumber(call('get', 'redisson_lock_token:' .. braced(l.key))) or 0) > token then
        return 0
      end
      mint(braced(l.key), c.flags, token)
    end
    kinds[c.mode].take(l, c, c.ms)
  end
  return verb.renew(l, c)
end

-- resume makes the owner the holder in place of text. It replies {'damaged'} if
-- the claim is not for the permits that text holds, and otherwise as renew does.
function verb.resume(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if mode then
    keep(l, c, mode)
    return (keepRecord(l.records, c.owner, 0, int(l.ttl + 1)))
  end
  mode = holds(l, c.text)
  if mode ~= c.mode then
    return 0
  elseif mode == 'semaphore' and (call('hget', l.key, c.text) ~= c.count or l.limit ~= c.extra and not flagged(c, 'z')) then
    return {'damaged'}
  end
  swap(l, mode, c.text, c.owner, c.ms, 0)
  publish(l.stem .. 'news', '0')
  return (keepRecord(l.records, c.owner, 0, int(l.ttl)))
end

-- revoke puts text in a holder's record, as the reason. number is the hold's age.
function verb.revoke(l, c)
  local reason = c.text
  c.text = ''
  look(l)
  if not held(l, c) then
    return 0
  end
  call('hdel', l.key, '') -- This changes nothing, but lets the rest through on a full server.
  local function mark(owner)
    call('hset', l.records, owner, match(recordOf(l.records, owner, c.number), '^%S* %S* ') .. '!' .. reason)
  end
  mark(c.owner)
  -- An upgrade's read is not listed among the holders, and is revoked with it.
  for i = 1, l.state == 'write' and #l.fields or 0, 2 do
    if find(l.fields[i], OWNER) and not find(l.fields[i], ':write$') then
      mark(l.fields[i])
    end
  end
  call('pexpire', l.records, int(l.ttl + 1))
  return 1
end

-- fence raises the token counter to number, for a holder.
function verb.fence(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if not mode then
    return 0
  end
  mint(braced(l.key), c.flags, tonumber(c.number))
  return 1
end

-- touch is the heartbeat of a client's waiters. text has '<owner> <entry>,' for each, where
-- the entry is as in the waiters' hash, less the time. The owner, if there is one, is the
-- field of an exclusive holder: while that is there, nothing can have come free.
-- It replies {'touched', the key}, followed by the number of each waiter that must ask:
-- those that have no place, and the first if the holder has gone.
function verb.touch(l, c)
  local reply, n = {'touched', l.key}, 0
  local changed = c.owner ~= '' and pcall_('hexists', l.key, c.owner) ~= 1
  if call('pexpire', l.queue, '3000') == 0 then
    call('del', l.waiters) -- So every waiter finds out that it has no place.
  end
  for owner, entry in string.gmatch(c.text, '(%S+) ([^,]*),') do
    n = n + 1
    local placed = call('hset', l.waiters, owner, int(now()) .. ' ' .. entry) == 0
    if not placed then
      call('hdel', l.waiters, owner)
    end
    if not placed or changed and n == 1 then
      reply[#reply + 1] = n
    end
  end
  call('pexpire', l.waiters, '3000')
  return reply
end
