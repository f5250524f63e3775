-- The calls other than acquire and release.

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

-- renew sets a holder's counts, and its lease to at least ms. It never brings
-- back a holder that has gone. It always writes, so that WAIT has something to
-- wait for. With the flag x it then passes the lock, with all of its lease, to
-- text: no acquire names that owner, so no late copy of one can bring it back.
function verb.renew(l, c)
  look(l)
  local mode = held(l, c)
  if not mode then
    return 0
  end
  keep(l, c, mode)
  if l.state ~= mode then
    passOn(l, mode)
  elseif flagged(c, 'x') and c.owner ~= c.text then
    local _, left = kinds[mode].describe(l, c.owner)
    swap(l, mode, c.owner, c.text, left + 1)
  end
  return 1
end

-- resume makes the owner the holder in place of text. It replies {'damaged'} if
-- the claim is not for the permits that text holds.
function verb.resume(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if mode then
    keep(l, c, mode)
    return 1
  end
  mode = holds(l, c.text)
  if mode ~= c.mode then
    return 0
  elseif mode == 'semaphore' and (call('hget', l.key, c.text) ~= c.count or l.limit ~= c.extra) then
    return {'damaged'}
  end
  swap(l, mode, c.text, c.owner, c.ms)
  publish(l.stem .. 'news', '0')
  return 1
end

-- fence raises the token counter to number, for a holder.
function verb.fence(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if not mode then
    return 0
  end
  mint(l.key, c.flags, tonumber(c.number))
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

-- inspect writes nothing. It replies {'status', state, ms left, limit, waiters,
-- the key, cursor}, followed by owner, count and ms left for each live holder. If the
-- cursor is not empty, that is only a page, and a call with it as text gives the next.
function verb.inspect(l, c)
  l.passive = true
  look(l)
  local holdersAt, waitersAt = string.match(c.text == '' and '0 0' or c.text, '^(%S+) (%S+)$')
  local function turn(key, cursor)
    if cursor == 'end' then
      return {}, cursor
    end
    local fields, rest = page(key, cursor)
    return fields, rest == '0' and 'end' or rest
  end

  local entries, fields, waiters = nil, nil, 0
  entries, waitersAt = turn(l.waiters, waitersAt)
  for i = 2, #entries, 2 do
    local asked = string.match(entries[i], '^(%d+) ')
    waiters = waiters + (asked and now() - asked < LIVENESS and 1 or 0)
  end
  fields, holdersAt = turn(l.key, kinds[l.state] and holdersAt or 'end')
  local cursor = (holdersAt ~= 'end' or waitersAt ~= 'end') and holdersAt .. ' ' .. waitersAt or ''
  local reply = {'status', l.state or '', l.state and l.ttl or 0, l.limit or 0, waiters, l.key, cursor}
  if #fields > 2 or #fields == 2 and fields[1] ~= 'mode' then
    classify(l, fields, false)
    for i = 1, #l.fields, 2 do
      local field, count = l.fields[i], l.fields[i + 1]
      local owner, left = nil, nil
      if field ~= 'mode' then
        owner, left = kinds[l.state].describe(l, field)
      end
      if owner and left >= 0 then
        local n = #reply
        reply[n + 1], reply[n + 2], reply[n + 3] = owner, tonumber(count), left
      end
    end
  end
  return reply
end
