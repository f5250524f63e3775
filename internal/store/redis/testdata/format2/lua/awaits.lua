-- What a lock's exclusive holder is waiting for, from which waiters find deadlocks.
--
--   <stem>awaits  hash: wait id -> '<written at> <holder, up to any |> <text>'

local function shortName(owner)
  return match(owner, '^[^|]*')
end

-- await records a wait under a holder. text is '<wait id> <text>', or only the id to remove it.
function verb.await(l, c)
  local awaits, id, text = l.stem .. 'awaits', match(c.text, '^(%S+)(.*)$')
  look(l)
  if text == '' or not held(l, c) then
    call('hdel', awaits, id)
    return 1
  end
  call('hset', awaits, id, int(now()) .. ' ' .. shortName(c.owner) .. text)
  call('pexpire', awaits, '3000')
  return 1
end

-- awaited replies {'awaited', the time, the exclusive holder if there is one}, followed by
-- the id and the text of each wait under that holder.
function verb.awaited(l)
  l.passive = true
  look(l)
  local holder = l.state == 'mutex' and l.holder or ''
  for i = 1, l.state == 'write' and #l.fields or 0, 2 do
    holder = match(l.fields[i], '^(.*):write$') or holder
  end
  local reply, awaits = {'awaited', now(), holder}, l.stem .. 'awaits'
  local waits = page(awaits, '0')
  for i = 1, #waits, 2 do
    local at, under, text = match(waits[i + 1], '^(%d+) (%S+) (.*)$')
    if at and now() - at < LIVENESS and under == shortName(holder) then
      local n = #reply
      reply[n + 1], reply[n + 2] = waits[i], text
    else
      pcall_('hdel', awaits, waits[i])
    end
  end
  return reply
end
