-- Fencing tokens, counted in the key that Redisson's RFencedLock uses.

-- mint raises the counter to floor or, without one, to a new token. Since a
-- token is at least the time in microseconds, an idle counter can expire.
local function mint(l, permanent, floor)
  local key = 'redisson_lock_token:' .. braced(l.key)
  local stored = call('get', key)
  if stored and not (find(stored, '^%d+$') and tonumber(stored) < 2 ^ 53 - 1) then
    wrong('the token counter is not a number')
  end
  local last, ms = tonumber(stored) or 0, now()
  local token = floor and math.max(last, floor) or math.max(last + 1, micros)
  if permanent or stored and call('pttl', key) == -1 then
    call('set', key, int(token))
  else
    call('set', key, int(token), 'px', int(math.max(token / 1000 - ms, 0) + 3600000))
  end
  return token
end
