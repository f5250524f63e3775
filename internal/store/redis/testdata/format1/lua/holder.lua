-- The calls other than acquire and release.

-- renew sets a holder's counts, and its lease to at least ms. It never brings
-- back a holder that has gone. It always writes, so that WAIT has something to
-- wait for.
function verb.renew(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if not mode then
    return 0
  end
  kinds[mode].take(l, c, c.ms)
  if l.state ~= mode then
    passOn(l, mode)
  end
  return 1
end

-- resume makes the owner the holder in place of text.
function verb.resume(l, c)
  look(l)
  local mode = holds(l, c.owner)
  if mode then
    kinds[mode].take(l, c, c.ms)
    return 1
  end
  mode = holds(l, c.text)
  if mode ~= c.mode then
    return 0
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
  mint(l, flagged(c, 'p'), tonumber(c.number))
  return 1
end

-- inspect writes nothing. It replies {'status', state, ms left, limit, waiters},
-- followed by owner, count and ms left for each live holder.
function verb.inspect(l)
  l.passive = true
  look(l)
  local waiters = 0
  for _, entry in ipairs(call('hvals', l.waiters)) do
    local asked = string.match(entry, '^(%d+) ')
    waiters = waiters + (asked and now() - asked < LIVENESS and 1 or 0)
  end
  local reply = {'status', l.state or '', l.state and l.ttl or 0, l.limit or 0, waiters}
  if kinds[l.state] then
    classify(l, call('hgetall', l.key), true)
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
