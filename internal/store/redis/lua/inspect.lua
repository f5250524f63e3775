-- inspect changes no lock. It replies {'status', state, ms left, limit, waiters, the key, cursor, the time,
-- queue, permits in use, result, failure}, followed by owner, count, ms left and record for each live holder.
-- result and failure are empty without the flag o, and once.lua has their form.
-- If the cursor is not empty, that is only a page, and a call with it as text gives the next.
-- The first page's queue has owner, entry and ms waited for the first live waiters.

-- live returns a waiter's entry from its mode on, unless the waiter has stopped asking.
local function live(entry)
  local asked, rest = match(entry or '', '^(%d+) (%a.*)')
  return asked and now() - asked < LIVENESS and rest
end

local function firstWaiters(l)
  local places, queue = call('zrange', l.queue, '0', PAGE - 1, 'withscores'), {}
  for i = 1, #places, 2 do
    local entry, n = live(call('hget', l.waiters, places[i])), #queue
    if entry then
      queue[n + 1], queue[n + 2], queue[n + 3] = places[i], entry, now() - math.floor(places[i + 1] / 1000)
    end
  end
  return queue
end

function verb.inspect(l, c)
  l.passive = true
  look(l)
  local holdersAt, waitersAt = match(c.text == '' and '0 0' or c.text, '^(%S+) (%S+)$')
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
    waiters = waiters + (live(entries[i]) and 1 or 0)
  end
  fields, holdersAt = turn(l.key, kinds[l.state] and holdersAt or 'end')
  local cursor = (holdersAt ~= 'end' or waitersAt ~= 'end') and holdersAt .. ' ' .. waitersAt or ''
  local queue = waiters > 0 and c.text == '' and firstWaiters(l) or {}
  local reply = {'status', l.state or '', l.state and l.ttl or 0, l.limit or 0, waiters, l.key, cursor, now(), queue, l.used or 0, '', ''}
  if flagged(c, 'o') then
    reply[11], reply[12] = once().describe(l, c)
  end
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
        local record, stored = recordOf(l.records, owner, 0)
        reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = owner, tonumber(count), left, stored and record or ''
      end
    end
  end
  return reply
end
